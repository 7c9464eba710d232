"""`jaxrl-vp run`."""

import contextlib
import itertools
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import jaxrl_vp as vp
from jaxrl_vp.cli import sources, values
from jaxrl_vp.cli.output import is_used, new_folder, show, tell
from jaxrl_vp.errors import InputError, unknown_name

_CHECKPOINT, _RESULT = "checkpoint.npz", "result.nc"


def run(
    source: sources.ProblemSource,
    learner: Annotated[
        str | None,
        Argument(help="A learner from `list`, or module:object. By default, one that suits."),
    ] = None,
    seeds: Annotated[str, Option(metavar="N", help="How many runs, or FIRST:END.")] = "1024",
    steps: Annotated[int, Option(help="The number of transitions in each run.")] = 100_000,
    risk: sources.Risk = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Set a field of the learner, or env.NAME."),
    ] = None,
    grid: Annotated[
        list[str] | None,
        Option(metavar="NAME=A,B,C", help="Run each of these values of a setting."),
    ] = None,
    out: Annotated[
        Path | None, Option(help="The output folder. Run the same command again to resume.")
    ] = None,
    as_json: sources.Json = False,
    record: Annotated[
        str,
        Option(
            help="When to record the estimates: `log` at six steps for each power of ten, `auto` "
            "at fewer if they are large, `none` only at the end, or N for every Nth step."
        ),
    ] = "auto",
    root_seed: Annotated[int, Option(help="Change it for other random numbers.")] = 0,
    dtype: Annotated[str, Option(help="float32 or float64.")] = "float32",
    device: Annotated[
        str | None, Option(help="cpu or gpu; by default a GPU if there is one.")
    ] = None,
    backend: Annotated[
        str, Option(help="tuned, or plain: slower, but ordinary JAX that works in any release.")
    ] = "tuned",
    distributed: Annotated[
        bool, Option("--distributed", help="Share the seeds among the tasks of a cluster job.")
    ] = False,
) -> None:
    """Train a learner on many seeds, and compare what it learned with the exact answer."""
    is_writer = _join_cluster(out) if distributed else True
    fixed, swept = values.settings(settings), values.grid(grid)
    if risk is not None:
        if "risk" in fixed.keys() | swept.keys():
            raise InputError("give the risk once: in --risk, --set or --grid")
        fixed["risk"] = values.risk(risk, usual_price=_swept_price(swept))
    if both := fixed.keys() & swept.keys():
        raise InputError(f"{both.pop()!r} is in both --set and --grid")
    problem = _problems(source, _take_env(fixed), swept)
    if learner is None:
        learner = _recommended(problem)
        if learner == "variance-penalized-q" and not {"penalty", "risk"} & {*fixed, *swept}:
            fixed["penalty"] = 0.0  # as for the other three
    chosen = sources.load_learner(learner, fixed)
    options: dict[str, Any] = {
        "seeds": values.seeds(seeds),
        "steps": steps,
        "record": _record(record),
        "backend": backend,
    }
    options |= {"root_seed": root_seed, "dtype": dtype, "device": device, "progress": is_writer}

    folder = out or new_folder(None, source.stem, learner)
    own_checkpoint = f"{_CHECKPOINT}.host0" if distributed else _CHECKPOINT
    if is_used(folder) and not (folder / own_checkpoint).exists():
        raise InputError(f"{folder} holds an earlier run's output: give another --out")
    try:
        result = vp.sweep(problem, chosen, grid=swept, checkpoint=folder / _CHECKPOINT, **options)
    except KeyboardInterrupt:
        tell(f"Stopped. To go on, run the same command with --out {folder}")
        raise
    finally:
        if out is None:
            with contextlib.suppress(OSError):
                folder.rmdir()  # only if a mistake left it empty
    if is_writer:
        _write(result, folder, as_json, backend)


def _recommended(problem: Any) -> str:
    """Pick the learner for a problem, or for the last of several, and say which."""
    from jaxrl_vp.learners import registry

    if isinstance(problem, dict):
        *_, problem = problem.values()
    is_hidden = isinstance(problem, vp.Model) and problem.is_partially_observed
    name, reason = registry.recommended(vp.envs.as_environment(problem).spec, is_hidden)
    tell(f"Using the learner {name}, since {reason}.")
    return name


def _swept_price(swept: dict[str, list[Any]]) -> float | None:
    """Return a value to stand in for a price on risk that the grid sets."""
    return 1.0 if swept.keys() & {"risk.penalty", "risk.weight"} else None


def _join_cluster(out: Path | None) -> bool:
    """Connect to the job's other tasks, and say whether this is the first."""
    import jax

    if out is None:
        raise InputError("--distributed needs --out, a folder that all the tasks share")
    try:
        jax.distributed.initialize()
    except ValueError as error:
        raise InputError(f"--distributed finds no cluster job, such as Slurm's: {error}") from None
    return jax.process_index() == 0


def _take_env(settings: dict[str, Any]) -> dict[str, Any]:
    """Remove the problem's settings from the dict, and return them."""
    keys = [key for key in settings if key.startswith("env.")]
    return {key.removeprefix("env."): settings.pop(key) for key in keys}


def _problems(source: sources.ProblemSource, fixed: dict[str, Any], swept: dict[str, Any]) -> Any:
    """Load the problem, or one for each swept value of a named problem's parameters."""
    varied = _take_env(swept) if source.name in vp.problems.names() else {}
    if not varied:
        return source.load(fixed)
    from jaxrl_vp.engine.planning.grid import check_size

    check_size(map(len, (varied | swept).values()))
    points = (dict(zip(varied, each, strict=True)) for each in itertools.product(*varied.values()))
    return {
        ", ".join(f"{key}={value}" for key, value in point.items()): source.load(fixed | point)
        for point in points
    }


def _record(text: str) -> Any:
    if text.isdecimal():
        return vp.Record(every=int(text))
    choices = {"auto": "auto", "log": vp.Record(), "none": None}
    if text.lower() not in choices:
        raise InputError(unknown_name("--record", text, [*choices, "a number of steps"]))
    return choices[text.lower()]


def _write(result: Any, folder: Path, as_json: bool, backend: str) -> None:
    path = folder / _RESULT
    if path.exists():
        _keep_if_shorter(path, result.steps)
    result.save(path)
    tell(f"Result: {path}")
    for spare in folder.glob(f"{_CHECKPOINT}*.previous"):
        spare.unlink(missing_ok=True)  # as large as the checkpoint, and the work is now safe
    comparison = vp.compare(result, backend=backend)
    show(comparison, as_json)
    tell(f"Report: {vp.analysis.write_report(comparison, folder)}")


def _keep_if_shorter(path: Path, steps: int) -> None:
    """An extended run leaves the result of the shorter one beside its own."""
    with contextlib.suppress(InputError):  # a damaged one is what the user is mending
        if (earlier := vp.load_result(path).steps) != steps:
            path.replace(path.with_stem(f"result-{earlier}-steps"))
