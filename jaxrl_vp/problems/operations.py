"""Stock and maintenance problems. Their rewards are negated costs."""

from collections.abc import Sequence

from jaxrl_vp.errors import check_count, check_number
from jaxrl_vp.model import Model
from jaxrl_vp.problems.building import (
    Move,
    Moves,
    binomial,
    check_numbers,
    check_probability,
    tabulate,
)


def inventory(
    capacity: int = 4,
    demand_probability: float = 0.6,
    order_cost: float = 1.0,
    holding_cost: float = 0.7,
    shortage_cost: float = 2.9,
) -> Model:
    """Ordering stock, after Xia and Ma: its mean-variance score has several local optima.

    The state is the stock and the action the order, which arrives before the demand,
    Binomial(`capacity`, `demand_probability`). Unmet demand is lost. Costs are for each item, and
    the reward is minus the expected cost of the period.
    """
    capacity = check_count("capacity", capacity, at_most=150)
    demands = binomial(capacity, check_probability("demand_probability", demand_probability))
    order_cost = check_number("order_cost", order_cost)
    holding_cost = check_number("holding_cost", holding_cost)
    shortage_cost = check_number("shortage_cost", shortage_cost)

    def moves(stock: int, order: int) -> Moves:
        shelf = stock + order
        if shelf > capacity:
            return
        cost = order_cost * order + sum(
            p * (holding_cost * max(shelf - demand, 0) + shortage_cost * max(demand - shelf, 0))
            for demand, p in enumerate(demands)
        )
        yield Move(sum(demands[shelf:]), 0, -cost)
        for left in range(1, shelf + 1):
            yield Move(demands[shelf - left], left, -cost)

    return tabulate("inventory", range(capacity + 1), range(capacity + 1), moves)


def maintenance(
    max_age: int = 30,
    reliability: float = 0.99,
    wear: float = 0.95,
    failure_cost: float = 4.0,
    maintenance_cost: float = 3.0,
) -> Model:
    """When to maintain an ageing machine, after Gosavi.

    At age d, producing reaches age d + 1 with probability `reliability` * `wear`**d, and otherwise
    fails; at `max_age` it always fails. Failure and maintenance both lead to age 0.
    """
    max_age = check_count("max_age", max_age, at_most=100_000)
    reliability = check_probability("reliability", reliability)
    wear = check_probability("wear", wear)
    failure_cost = check_number("failure_cost", failure_cost)
    maintenance_cost = check_number("maintenance_cost", maintenance_cost)

    def moves(age: int, action: str) -> Moves:
        if action == "maintain":
            yield Move(1, 0, -maintenance_cost)
        elif age == max_age:
            yield Move(1, 0, -failure_cost)
        else:
            survival = reliability * wear**age
            yield Move(1 - survival, 0, -failure_cost)
            yield Move(survival, age + 1)

    return tabulate("maintenance", range(max_age + 1), ("produce", "maintain"), moves, start=0)


def tijms(
    repair_costs: Sequence[float] = (7.0, 7.0, 5.0),
    failure_cost: float = 10.0,
    failure_duration: float = 2.0,
) -> Model:
    """Tijms's maintenance SMDP: repair a worn machine now, or risk a longer, dearer repair.

    Condition 1 is new and cannot be repaired. Conditions 2, 3 and 4 can, at `repair_costs`.
    Condition 5 is failure, and must be. Every repair leads to condition 1.
    """
    costs = check_numbers("repair_costs", repair_costs, 3)
    costs.append(check_number("failure_cost", failure_cost))
    failure_duration = check_number("failure_duration", failure_duration, above=0)
    decay = {
        1: {1: 0.9, 2: 0.1},
        2: {2: 0.8, 3: 0.1, 4: 0.05, 5: 0.05},
        3: {3: 0.7, 4: 0.1, 5: 0.2},
        4: {4: 0.5, 5: 0.5},
    }

    def moves(condition: int, action: str) -> Moves:
        if action == "leave" and condition < 5:
            yield from (Move(p, after) for after, p in decay[condition].items())
        if action == "repair" and condition > 1:
            yield Move(1, 1, -costs[condition - 2], failure_duration if condition == 5 else 1)

    return tabulate("tijms", range(1, 6), ("leave", "repair"), moves, start=1)
