"""Walks along a line or round a loop, each hard for one reason: delay, exploration or memory."""

from collections.abc import Iterator

from jaxrl_vp.errors import InputError, check_count, check_number
from jaxrl_vp.model import Model
from jaxrl_vp.problems.building import Move, check_probability, tabulate

_LONGEST = 100_000


def two_loops(length: int = 5, early_reward: float = 1.0, late_reward: float = 2.0) -> Model:
    """Two loops through the start: one pays at once, the other pays more on its last step.

    The action matters at the start only. The chain has period `length`.
    """
    length = check_count("length", length, at_least=2, at_most=_LONGEST)
    rewards = {
        ("early", 0): check_number("early_reward", early_reward),
        ("late", length - 1): check_number("late_reward", late_reward),
    }
    loops, start = ("early", "late"), ("start", 0)

    def moves(state: tuple[str, int], action: str) -> Iterator[Move]:
        loop, step = (action, 0) if state == start else state
        after = (loop, step + 1) if step + 1 < length else start
        yield Move(1, after, rewards.get((loop, step), 0))

    def label(state: tuple[str, int]) -> str:
        return "start" if state == start else f"{state[0]} {state[1]}"

    states = [start, *((loop, step) for loop in loops for step in range(1, length))]
    return tabulate("two-loops", states, loops, moves, label=label, start=start)


def river_swim(
    states: int = 6,
    advance: float = 0.35,
    slip: float = 0.05,
    at_bank: float = 0.6,
    small_reward: float = 0.005,
    large_reward: float = 1.0,
) -> Model:
    """A small sure reward downstream, and a large one that takes a long swim against the current.

    Swimming left always works, and pays `small_reward` in the first state. Swimming right advances,
    slips back or stays. It leaves the first state, and holds the last, with probability `at_bank`,
    and in the last it pays `large_reward` either way.
    """
    last = check_count("states", states, at_least=2, at_most=_LONGEST)
    advance, slip = check_probability("advance", advance), check_probability("slip", slip)
    if advance + slip > 1:
        raise InputError(f"advance and slip must sum to at most 1, not {advance + slip:g}")
    at_bank = check_probability("at_bank", at_bank)
    small_reward = check_number("small_reward", small_reward)
    large_reward = check_number("large_reward", large_reward)

    def moves(state: int, action: str) -> Iterator[Move]:
        if action == "left":
            yield Move(1, max(state - 1, 1), small_reward if state == 1 else 0)
        elif state == 1:
            yield Move(1 - at_bank, 1)
            yield Move(at_bank, 2)
        elif state == last:
            yield Move(1 - at_bank, last - 1, large_reward)
            yield Move(at_bank, last, large_reward)
        else:
            yield Move(slip, state - 1)
            yield Move(1 - (advance + slip), state)
            yield Move(advance, state + 1)

    return tabulate("river-swim", range(1, last + 1), ("left", "right"), moves, start=1)


def load_unload(cells: int = 5) -> Model:
    """A cart that cannot see whether it is loaded, so a good policy needs one bit of memory.

    It loads on reaching the left end and unloads on reaching the right, and earns 1 whenever its
    load changes. It sees only whether it is at the left end, at the right end or between.
    """
    last = check_count("cells", cells, at_least=3, at_most=_LONGEST)

    def arrive(cell: int, load: str) -> tuple[int, str]:
        return cell, {1: "loaded", last: "empty"}.get(cell, load)

    def moves(state: tuple[int, str], action: str) -> Iterator[Move]:
        cell, load = state
        after = arrive(max(cell - 1, 1) if action == "left" else min(cell + 1, last), load)
        yield Move(1, after, reward=after[1] != load)

    places = (arrive(cell, load) for cell in range(1, last + 1) for load in ("loaded", "empty"))
    return tabulate(
        "load-unload",
        dict.fromkeys(places),
        ("left", "right"),
        moves,
        label=lambda state: f"{state[0]} {state[1]}",
        observe=lambda state: {1: "left end", last: "right end"}.get(state[0], "between"),
        start=(1, "loaded"),
    )
