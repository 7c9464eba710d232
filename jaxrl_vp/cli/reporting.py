"""`jaxrl-vp report`, `merge` and `reproduce`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import jaxrl_vp as vp
from jaxrl_vp.cli.output import new_folder, show, tell
from jaxrl_vp.cli.sources import Json
from jaxrl_vp.errors import InputError, unknown_name

Results = Annotated[list[Path], Argument(help="Results, checkpoints, or folders that `run` wrote.")]
PageFolder = Annotated[
    Path | None, Option(help="The report's folder; by default a new one in runs/.")
]


def report(
    results: Results,
    out: PageFolder = None,
    as_json: Json = False,
    backend: Annotated[str, Option(help="As for `run`, if policies must be simulated.")] = "tuned",
) -> None:
    """Write the HTML report of a saved result, or compare several with the first."""
    names = [path.parent.name if path.name == "result.nc" else path.stem for path in results]
    if len(set(filter(None, names))) < len(names):
        names = list(map(str, results))
    loaded = dict(zip(names, map(_load, results), strict=True))
    comparison = vp.compare(loaded if len(loaded) > 1 else loaded[names[0]], backend=backend)
    show(comparison, as_json)
    tell(f"Report: {vp.analysis.write_report(comparison, new_folder(out, 'report'))}")


def merge(
    results: Results,
    out: Annotated[Path, Option(help="The file to write.")],
    assume_same_code: Annotated[
        bool,
        Option(
            "--assume-same-code", help="Confirm that results of release 0.1.0 ran the same code."
        ),
    ] = False,
) -> None:
    """Join results that ran the same experiment on different seeds."""
    if out.exists():
        raise InputError(f"{out} exists already: give another --out")
    merged = vp.merge(map(_load, results), assume_same_code=assume_same_code)
    merged.save(out)
    tell(f"Result: {out}, with {len(merged.seeds):,} seeds")


def reproduce(
    studies: Annotated[
        list[str] | None, Argument(help="Studies from `list`; by default all the quick ones.")
    ] = None,
    out: PageFolder = None,
) -> None:
    """Recompute the tables and claims of both papers."""
    known = {each.name: each for each in vp.studies.catalogue()}
    names = list(dict.fromkeys(studies or [name for name in known if known[name].by_default]))
    for name in names:
        if name not in known:
            raise InputError(unknown_name("study", name, known))
    folder, conclusions = new_folder(out, "reproduce"), []
    for number, name in enumerate(names, 1):
        tell(f"[{number}/{len(names)}] {known[name].summary}")
        conclusions.append(vp.studies.run(name))
        print(conclusions[-1], end="\n\n\n", flush=True)
    tell(f"Report: {vp.studies.write_conclusions(conclusions, folder)}")


def _load(path: Path) -> Any:
    return vp.load_result(path / "result.nc" if path.is_dir() else path)
