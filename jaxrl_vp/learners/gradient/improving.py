"""One rollout's change to a policy, given the advantage of each of its decisions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp import policies
from jaxrl_vp.learners.gradient.actor import zeros_like
from jaxrl_vp.learners.gradient.ascent import Climber, summed_gradient
from jaxrl_vp.learners.gradient.rollouts import Position, Rollout, with_row
from jaxrl_vp.learners.gradient.scaling import InputScale, folded
from jaxrl_vp.policies.protocol import Params, Policy

_CLIP = 0.2  # a rollout gains nothing by changing an action's probability by more than this share
_LARGEST_LOG_RATIO = 2.0  # so that one sample cannot overflow a step
_PRIOR = 30.0  # squared advantages that each logit starts with, so its first few move it little


class Evidence(NamedTuple):
    """A rollout, with the advantages of its decisions in units of their spread."""

    rollout: Rollout
    position: Position
    advantages: Array

    def log_probs(self, policy: Policy, params: Params) -> Array:
        return jax.vmap(lambda each: policy.log_prob(params, *each))(self.rollout.decisions)

    def with_entropy(self, log_probs: Array, weight: Array) -> "Evidence":
        """Add the bonus for unlikely actions, whose mean is the policy's entropy."""
        bonus = weight * (self.position.mean(log_probs) - log_probs)
        return self._replace(advantages=self.advantages + bonus)


def improved_table(policy: Policy, climber: Climber, evidence: Evidence, size: Array) -> Climber:
    """Take one step, in which each logit moves by the ratio of its gradient to the noise in it."""
    rollout, position, advantages = evidence

    def gain(params: Params, place: Array) -> Array:
        return advantages[place] * policy.log_prob(params, *rollout.decision(place))

    def add_row(place: Array, total: Array) -> Array:
        decision = rollout.decision(place)
        row, alone = decision.observation, decision._replace(observation=jnp.int32(0))
        score = jax.grad(policy.log_prob)(climber.params[row][None], *alone)[0]
        return with_row(total, row, total[row] + advantages[place] * score)

    if type(policy) is policies.Softmax:  # so that a sample's cost does not grow with the table
        zeros = zeros_like(climber.params)
        slope = jax.lax.fori_loop(position.first, jnp.int32(position.length), add_row, zeros)
    else:
        slope = summed_gradient(gain, climber.params, position.first, position.length)
    return climber.stepped(slope, size, position.number, floor=_PRIOR / position.number)


def improved_function(
    policy: Policy,
    climber: Climber,
    scale: InputScale,
    evidence: Evidence,
    log_probs: Array,
    size: Array,
    key: Array,
) -> Climber:
    """Climb the clipped objective of proximal policy optimisation, on standardised inputs."""
    rollout, position, advantages = evidence

    def gain(params: Params, place: Array) -> Array:
        log_ratio = policy.log_prob(folded(params, scale), *rollout.decision(place))
        ratio = jnp.exp(jnp.minimum(log_ratio - log_probs[place], _LARGEST_LOG_RATIO))
        clipped = jnp.clip(ratio, 1 - _CLIP, 1 + _CLIP)
        return jnp.minimum(ratio * advantages[place], clipped * advantages[place])

    return climber.through_minibatches(gain, size, position, key)
