"""Estimates of the relative value of what a policy sees and remembers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp import policies
from jaxrl_vp.errors import InputError
from jaxrl_vp.learners.gradient.ascent import Climber
from jaxrl_vp.learners.gradient.rollouts import Position, with_row
from jaxrl_vp.learners.gradient.scaling import InputScale, spread_out
from jaxrl_vp.policies import networks
from jaxrl_vp.policies.parameters import blank
from jaxrl_vp.policies.protocol import Memory, Policy
from jaxrl_vp.protocols import Box, Discrete, Spec
from jaxrl_vp.schedules import Polynomial

KINDS = "table", "linear", "network"
HIDDEN = 32, 32

_LEAST_RATE = Polynomial(scale=0.15, offset=250_000.0)  # lets a table keep up with the policy
_OPTIMISM = Polynomial(scale=2.0, offset=120_000.0, exponent=2.0)  # in spreads of the advantage
_FAMILIAR = 300.0  # visits
_NETWORK_STEP = Polynomial(scale=1.0, offset=20_000.0, exponent=0.5)


class TableCritic(NamedTuple):
    """A value for each index, which moves more slowly as its visits grow."""

    values: Array
    visits: Array

    @property
    def score_rate(self) -> float:
        """The weight of the last rollout in the score. Short rollouts must be pooled."""
        return 0.15

    def seeing(self, states: Array, position: Position) -> "TableCritic":
        return self

    def __call__(self, states: Array) -> Array:
        return self.values[states]

    def fitted(
        self, states: Array, targets: Array, spread: Array, position: Position, key: Array
    ) -> "TableCritic":
        # Each visit lowers a value a little, so states that are left alone come to look better
        # than the rest, and draw the policy back. That ends once most states are familiar.
        novelty = jnp.mean(_FAMILIAR / (_FAMILIAR + self.visits))
        targets -= _OPTIMISM(position.steps) * novelty * spread
        least_rate = _LEAST_RATE(position.steps)

        def visit(place: Array, critic: TableCritic) -> TableCritic:
            state = states[place]
            value, visits = critic.values[state], critic.visits[state] + 1
            value += jnp.maximum(jax.lax.rsqrt(visits), least_rate) * (targets[place] - value)
            return TableCritic(
                with_row(critic.values, state, value), with_row(critic.visits, state, visits)
            )

        return jax.lax.fori_loop(position.first, jnp.int32(position.length), visit, self)


class NetworkCritic(NamedTuple):
    """A network of standardised inputs, or with no hidden layers a linear function of them."""

    network: Climber
    scale: InputScale
    unit: Array  # of the network's output: the root mean square of its targets

    @property
    def score_rate(self) -> float:
        """All the weight, because a score that lagged would make the network's values drift."""
        return 1.0

    def seeing(self, states: Array, position: Position) -> "NetworkCritic":
        return self._replace(scale=self.scale.seeing(states, position.number == 1))

    def __call__(self, states: Array) -> Array:
        outputs = jax.vmap(networks.apply, (None, 0))(self.network.params, self.scale(states))
        return self.unit * outputs[:, 0]

    def fitted(
        self, states: Array, targets: Array, spread: Array, position: Position, key: Array
    ) -> "NetworkCritic":
        rate = 2 / (position.number + 1)
        unit = jnp.sqrt((1 - rate) * self.unit**2 + rate * position.mean(targets**2))
        per_unit = jnp.where(unit > 0, 1 / unit, 0)
        params = self.network.params  # whose values must not change with their unit
        output = jax.tree.map(lambda x: x * self.unit * per_unit, params["output"])
        inputs = self.scale(states)

        def fit(params: networks.Network, place: Array) -> Array:
            return -((networks.apply(params, inputs[place])[0] - per_unit * targets[place]) ** 2)

        network = self.network._replace(params=params | {"output": output})
        network = network.through_minibatches(fit, _NETWORK_STEP(position.steps), position, key)
        return NetworkCritic(network, self.scale, unit)


class CriticView(NamedTuple):
    """What a critic is shown of a policy's memory and observation: an index, or else a vector."""

    policy: Policy
    features: Any
    spec: Spec

    @property
    def memories(self) -> int | None:
        """How many memories the policy can have, if they can be counted."""
        if not policies.has_memory(self.policy, self.spec):
            return 1
        lists = getattr(self.policy, "next_memories", None)
        return len(lists(self.spec)) if lists and self.spec.is_finite else None

    def state(self, memory: Memory, observation: Array) -> Array:
        space, remembered = self.spec.observations, jax.tree.leaves(memory)
        if self.features is not None:
            observation = policies.Softmax(self.features).inputs(observation)
        elif isinstance(space, Discrete):
            if self.memories:
                return observation + space.n * sum(remembered)
            observation = jax.nn.one_hot(observation, space.n, dtype=float)
        if remembered and self.memories:
            remembered = [jax.nn.one_hot(remembered[0], self.memories, dtype=float)]
        return jnp.concatenate([jnp.asarray(x, float).ravel() for x in (observation, *remembered)])

    def critic(self, kind: str | None, key: Array) -> TableCritic | NetworkCritic:
        """Start a critic of this kind: by default a table if one can serve, or else a network."""
        observations, (key, spreading_key) = self.spec.observations, jax.random.split(key)
        policies.Softmax(self.features).init(key, Spec(observations, Discrete(1)))  # checks them
        seen = self.state(self.policy.first_memory(self.spec), blank(observations))
        count = networks.size(observations) * (self.memories or 1)
        space = Box(seen.shape) if seen.ndim else Discrete(count)
        if isinstance(space, Discrete) and kind in (None, "table"):
            return TableCritic(jnp.zeros(space.n), jnp.zeros(space.n))
        if kind == "table":
            raise InputError(
                'critic="table" needs discrete observations, no features, and a policy whose '
                'memories can be counted: use "linear" or "network"'
            )
        network = networks.init(key, space, () if kind == "linear" else HIDDEN, 1)
        if seen.ndim:
            network = spread_out(network, spreading_key)
        scale = InputScale.identity(seen.size if seen.ndim else 0)
        return NetworkCritic(Climber.at(network), scale, jnp.zeros(()))
