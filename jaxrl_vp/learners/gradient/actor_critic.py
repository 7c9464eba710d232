"""An actor-critic for the long-run rate of a utility, which learns once in each rollout."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp import policies, schedules
from jaxrl_vp.errors import InputError, check_count, unknown_name
from jaxrl_vp.learners.gradient import critics, improving, scaling
from jaxrl_vp.learners.gradient.actor import Actor, check_actor
from jaxrl_vp.learners.gradient.ascent import Climber
from jaxrl_vp.learners.gradient.critics import CriticView, NetworkCritic, TableCritic
from jaxrl_vp.learners.gradient.improving import Evidence
from jaxrl_vp.learners.gradient.rollouts import Decision, Position, Rollout
from jaxrl_vp.learners.gradient.running_score import Level
from jaxrl_vp.learners.gradient.scaling import InputScale, folded
from jaxrl_vp.learners.risks import check_utility
from jaxrl_vp.learners.step_sizes import check_step_sizes
from jaxrl_vp.objectives import MeanVariance, Utility
from jaxrl_vp.policies.parameters import blank, hold_as_arrays
from jaxrl_vp.policies.protocol import Params, Policy
from jaxrl_vp.protocols import Box, Spec, Timestep, Transition
from jaxrl_vp.pytrees import pytree, static
from jaxrl_vp.schedules import Polynomial, StepSize

_WARM_UP = 10_000  # steps over which the actor's step size rises, so that the critic leads
_CRITIC_DECAY = 0.85  # the least lambda of the critic's returns
_HELD = 8  # steps of an excursion that share one draw, which carries it farther than fresh ones


class Learned(NamedTuple):
    """What changes only at the end of a rollout."""

    actor: Climber  # its params apply to raw inputs
    scale: InputScale  # of the policy's inputs
    critic: TableCritic | NetworkCritic
    level: Level
    score: Array  # the rate of utility
    mean_score: Array  # over all rollouts so far
    spread: Array  # the root mean square of all advantages so far


class ActorCriticState(NamedTuple):
    """What one seed carries from step to step."""

    actor: Actor
    start: Params  # the first policy, which takes the excursions
    held: Array  # the words of the last key, which an excursion draws with again
    rollout: Rollout
    learned: Learned


@pytree
class ActorCritic:
    """An actor-critic for long-run reward and risk, for simulators too large for a table.

        error = utility(reward) - score * duration + V(next observation) - V(observation)
        advantage = error + trace_decay * next advantage

    After each rollout of a few hundred steps, the critic V moves toward its lambda-returns. Then,
    more slowly, the policy moves toward the actions of positive advantage. A table of logits takes
    one step. Any other policy takes the clipped steps of proximal policy optimisation (Schulman and
    others, 2017). Nothing is discounted, and the units of rewards and observations do not matter.
    It finds a local maximum, in an MDP, SMDP or POMDP.

    Attributes:
        policy: Any policy. By default a table on a finite problem, and otherwise a network.
        penalty: The price of a unit of variance.
        risk: An objective in place of `penalty`: `MeanCVaR`, `Downside` or any other `Utility`.
        params: Where every seed starts. By default each draws the policy's own start.
        critic: "table", "linear" or "network". By default a table where one can serve.
        features: What a linear or a network critic sees: an (observations, K) table, or a JAX
            function from an observation to K numbers. By default, the observation.
        trace_decay: How far an advantage looks ahead before it trusts the critic, from 0 up to 1.
            By default 0.6 for a table without memory, and otherwise 0.95.
        step_size: About how far a rollout moves each logit of a table, or all the parameters of
            another policy. It is a number, or a schedule of the step.
        entropy: The weight of the policy's entropy, in spreads of the advantage. It is a number,
            or a schedule of the step.
        rollout: The steps between updates. By default 256 for a table, and otherwise 1,024.
        excursions: Whether the starting policy takes over now and then, ever more seldom, so
            that the learned one keeps practising how to recover.

    Examples:
        >>> import jaxrl_vp as vp
        >>> model, learner = vp.problems.load("gosavi-2"), vp.learners.ActorCritic(penalty=0.15)
        >>> result = vp.sweep(model, learner, seeds=4, steps=100_000, record=None)
        >>> print(result.final["policy"].mean("seed").values.argmax(axis=1))
        [0 1]
    """

    policy: Policy | None = None
    penalty: float = 0.0
    risk: Utility | None = None
    params: Params | None = None
    critic: str | None = static(default=None)
    features: Any = None
    trace_decay: float | None = None
    step_size: StepSize = Polynomial(scale=0.1, offset=100_000.0, exponent=0.5)
    entropy: StepSize = Polynomial(scale=0.2, offset=30_000.0, exponent=1.5)
    rollout: int | None = static(default=None)
    excursions: bool = static(default=True)

    def __post_init__(self) -> None:
        hold_as_arrays(self, "features")

    @property
    def objective(self) -> Utility:
        return MeanVariance(self.penalty) if self.risk is None else self.risk

    @staticmethod
    def default_policy(spec: Spec) -> Policy:
        """Choose the policy that the recorded `params` belong to when none is given.

        Args:
            spec: The environment's spaces.

        Returns:
            A table on a finite problem, or else a network with two hidden layers of 32 units.
        """
        if isinstance(spec.actions, Box):
            return policies.Gaussian(critics.HIDDEN, spread=1.0, learn_spread=True)
        return policies.Softmax() if spec.is_finite else policies.MLP(critics.HIDDEN)

    def check(self) -> None:
        check_utility(self)
        check_actor(self.params, 0 if self.trace_decay is None else self.trace_decay)
        check_step_sizes(step_size=self.step_size, entropy=self.entropy)
        policies.Softmax(self.features).check()
        if self.critic not in (None, *critics.KINDS):
            raise InputError(unknown_name("critic", self.critic, critics.KINDS))
        if self.rollout is not None:
            check_count("rollout", self.rollout, at_least=16, at_most=2**16)

    def init(self, key: Array, spec: Spec) -> ActorCriticState:
        policy = self._policy(spec)
        actor_key, critic_key, spreading_key = jax.random.split(key, 3)
        actor, params = Actor.start(policy, self.params, actor_key, spec)
        inputs = scaling.policy_inputs(policy, actor.memory, blank(spec.observations))
        if inputs.size and self.params is None:
            params = scaling.spread_out(params, spreading_key)
        critic = CriticView(policy, self.features, spec).critic(self.critic, critic_key)
        scale, zero = InputScale.identity(inputs.size), jnp.zeros(())
        length = int(self.rollout or (256 if policies.is_tabular(policy, spec) else 1024))
        return ActorCriticState(
            replace(actor, trace=None),
            start=params,
            held=jax.random.key_data(key),
            rollout=Rollout.empty(length, spec, actor.memory),
            learned=Learned(Climber.at(params), scale, critic, Level.zeros(), zero, zero, zero),
        )

    def act(
        self, key: Array, state: ActorCriticState, timestep: Timestep
    ) -> tuple[ActorCriticState, Array]:
        policy, position = self._policy(state.actor.spec), self._position(state, timestep.step)
        strays = position.place < position.first
        held = jnp.where(
            strays & (position.place % _HELD > 0), state.held, jax.random.key_data(key)
        )

        def act_by(params: Params) -> tuple[Actor, Array]:
            own_key = jax.random.wrap_key_data(held, impl=jax.random.key_impl(key))
            return state.actor.act(policy, params, own_key, timestep)

        params = state.learned.actor.params
        actor, action = jax.lax.cond(strays, lambda: act_by(state.start), lambda: act_by(params))
        return state._replace(actor=actor, held=held), action

    def update(self, state: ActorCriticState, transition: Transition) -> ActorCriticState:
        actor, position = state.actor, self._position(state, transition.step)
        seen = transition.observation, transition.allowed
        decision = Decision(actor.memory, *seen, transition.action, actor.next_memory)
        latest = Rollout(decision, transition.reward, transition.duration)
        state = state._replace(
            actor=replace(actor, memory=actor.next_memory),
            rollout=state.rollout.written(position.place, latest),
        )
        is_full = position.place == position.length - 1
        learned = jax.lax.cond(
            is_full, lambda: self._learn(state, transition, position), lambda: state.learned
        )
        return state._replace(learned=learned)

    def estimates(self, state: ActorCriticState, allowed: Any) -> dict[str, Any]:
        policy = self._policy(state.actor.spec)
        return state.actor.estimates(policy, allowed, state.learned.actor.params)

    def _policy(self, spec: Spec) -> Policy:
        given = self.default_policy(spec) if self.policy is None else self.policy
        return policies.resolve(given, spec)

    def _position(self, state: ActorCriticState, step: Array) -> Position:
        # A policy that is doing worse than usual must find its own way out, and learn from that.
        is_doing_well = state.learned.score >= state.learned.mean_score
        return Position.at(step, len(state.rollout.rewards), self.excursions & is_doing_well)

    def _learn(self, state: ActorCriticState, last: Transition, position: Position) -> Learned:
        critic_key, actor_key = jax.random.split(last.key)
        learned, advantages = self._criticised(state, last.next_observation, position, critic_key)
        evidence = Evidence(state.rollout, position, advantages)
        return self._improved(learned, evidence, state.actor.spec, last.step, actor_key)

    def _criticised(
        self, state: ActorCriticState, next_observation: Array, position: Position, key: Array
    ) -> tuple[Learned, Array]:
        """Fit the critic, and return each decision's advantage in units of their spread."""
        old, spec, (decisions, rewards, durations) = state.learned, state.actor.spec, state.rollout
        policy, is_first = self._policy(spec), position.number == 1
        view = CriticView(policy, self.features, spec).state
        visited = jax.vmap(view)(decisions.memory, decisions.observation)
        states = jnp.concatenate([visited, view(state.actor.memory, next_observation)[None]])
        critic = old.critic.seeing(states, position)
        values = critic(states)

        level = old.level.after(
            self.objective, rewards, position.number**-0.5, is_first, position.mean
        )
        gains = level.utility(self.objective, rewards) + jnp.diff(values)
        rate = jnp.maximum(1 / position.number, critic.score_rate)
        score = old.score + rate * (position.mean(gains) / position.mean(durations) - old.score)

        is_plain = policies.is_tabular(policy, spec) and not policies.has_memory(policy, spec)
        decay = (0.6 if is_plain else 0.95) if self.trace_decay is None else self.trace_decay
        decays = jnp.stack([decay, jnp.maximum(decay, _CRITIC_DECAY)])
        advantages, corrections = _traced(gains - score * durations, decays)
        advantages -= position.mean(advantages)
        square = old.spread**2 + (position.mean(advantages**2) - old.spread**2) / position.number
        spread = jnp.sqrt(square)
        critic = critic.fitted(visited, values[:-1] + corrections, spread, position, key)
        mean_score = old.mean_score + (score - old.mean_score) / position.number
        learned = Learned(old.actor, old.scale, critic, level, score, mean_score, spread)
        return learned, jnp.where(spread == 0, 0, advantages / spread)  # an overflow must show

    def _improved(
        self, old: Learned, evidence: Evidence, spec: Spec, step: Array, key: Array
    ) -> Learned:
        """Move the policy toward the decisions of positive advantage."""
        policy, decisions, params = self._policy(spec), evidence.rollout.decisions, old.actor.params
        inputs = jax.vmap(lambda *seen: scaling.policy_inputs(policy, *seen))(*decisions[:2])
        is_first = evidence.position.number == 1
        scale = old.scale.seeing(inputs, is_first, centred=scaling.has_bias(params))
        # The policy's own start is meant for standardised inputs, and a user's for raw ones.
        meant = old.scale if self.params is None else scale
        climber = old.actor._replace(params=folded(params, meant.inverse()))

        log_probs = evidence.log_probs(policy, folded(climber.params, scale))
        evidence = evidence.with_entropy(log_probs, schedules.rate(self.entropy, step))
        warmth = jnp.minimum(evidence.position.steps / _WARM_UP, 1)
        size = schedules.rate(self.step_size, step) * warmth
        if policies.is_tabular(policy, spec):
            climber = improving.improved_table(policy, climber, evidence, size)
        else:
            climber = improving.improved_function(
                policy, climber, scale, evidence, log_probs, size, key
            )
        return old._replace(
            actor=climber._replace(params=folded(climber.params, scale)), scale=scale
        )


def _traced(errors: Array, decays: Array) -> Array:
    """For each decay, return the sums of every error and the decayed ones after it."""

    def back(later: Array, error: Array) -> tuple[Array, Array]:
        return (total := error + decays * later), total

    return jax.lax.scan(back, jnp.zeros_like(decays), errors, reverse=True)[1].T
