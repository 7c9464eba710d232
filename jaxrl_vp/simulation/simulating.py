"""`simulate`: score a given policy on any problem."""

from typing import Any, Literal

from jaxrl_vp.errors import InputError, check_count, check_number, unknown_name
from jaxrl_vp.objectives import Objective, objective_from
from jaxrl_vp.simulation.estimating import estimate
from jaxrl_vp.simulation.players import players
from jaxrl_vp.simulation.scores import Simulation, assemble
from jaxrl_vp.simulation.tally import Span, environment_of

_OPTIONS = "root_seed", "dtype", "device", "backend", "threads", "progress"


def simulate(
    problem: Any,
    policy: Any,
    seeds: int | range = 256,
    horizon: float = 100_000,
    *,
    unit: Literal["steps", "time"] = "steps",
    warmup: float = 0,
    params: Any = None,
    penalty: float = 0.0,
    risk: Objective | None = None,
    level: float = 0.95,
    **options: Any,
) -> Simulation:
    """Play a policy from the start distribution, and score it with intervals across seeds.

    The answers are those of this horizon. They approach the long-run rates as 1 / horizon.

    Args:
        problem: A Model or an Environment.
        policy: Anything that `exact.evaluate` takes, a solution, a Policy with `params`, or a
            function from an observation to an action (in JAX, unless the problem is a Model).
            The policies of a batch, on leading axes, all meet the same streams.
        seeds: The number of independent runs, or a range of their indices.
        horizon: How long each seed is scored for.
        unit: What `horizon` and `warmup` count. In time, a transition that is under way at either
            end counts for its share inside.
        warmup: How long each seed plays first, unscored.
        params: The parameters of a Policy, with any leading axes as a batch.
        penalty: The price of a unit of variance.
        risk: Any long-run objective, in place of `penalty`. One with a level, such as `MeanCVaR`,
            takes two passes over the same streams: the first finds the level.
        level: The confidence of the intervals.
        **options: `sweep`'s `root_seed`, `dtype`, `device`, `backend`, `threads` and `progress`. By
            default a Model is played again in float64 if float32 blurs its rewards.

    Returns:
        A `Simulation`.

    Examples:
        >>> import jaxrl_vp as vp
        >>> found = vp.simulate(vp.problems.load("gosavi-2"), [0, 1], seeds=64, horizon=10_000)
        >>> bool(abs(found.mean - 8.625) < 4 * found.intervals["mean"].standard_error)
        True
    """
    span = Span.checked(horizon, warmup, unit)
    objective = checked_scoring(seeds, penalty, risk, level, options)
    each, batch = players(problem, policy, params)
    if not each:
        raise InputError(f"the batch of policies is empty: its shape is {batch}")
    env, grid = environment_of(problem), [{"player": player} for player in each]
    found = estimate(problem, env, grid, span, objective, level, seeds=seeds, **options)
    settings: dict[str, Any] = {"objective": objective, "level": level, "span": span}
    return assemble(*found, lambda x: x.reshape((*batch, *x.shape[1:])), **settings)


def checked_scoring(
    seeds: int | range, penalty: float, risk: Any, level: float, options: dict[str, Any]
) -> Objective:
    """Check the arguments that `simulate` and `score_learned` share, and return the objective."""
    check_count("seeds", len(seeds) if isinstance(seeds, range) else seeds, at_least=2)
    check_number("level", level, above=0, below=1)
    (objective := objective_from(penalty, risk=risk)).check()
    if objective.discount is not None:
        raise InputError("a simulation scores the long run or a horizon, so it takes no discount")
    for name in options.keys() - _OPTIONS:
        hint = " The length of a simulation is its horizon." * (name == "steps")
        raise InputError(f"{unknown_name('option', name, _OPTIONS)}.{hint}")
    return objective
