"""Random models, and their answers by routes that share no code with the library."""

import itertools
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from jaxrl_vp import Model


class Arrays(NamedTuple):
    transitions: np.ndarray
    rewards: np.ndarray
    durations: np.ndarray
    allowed: np.ndarray
    start: np.ndarray

    def model(self, **options):
        return Model.from_arrays(**self._asdict(), **options)

    def policies(self):
        return np.array(list(itertools.product(*map(np.flatnonzero, self.allowed))))


def random_arrays(seed, timed=False, max_states=5):
    """Sparse rows, barred actions, and for odd seeds whole rewards, which make ties."""
    rng = np.random.default_rng(seed)
    n, actions = rng.integers(2, max_states + 1), rng.integers(2, 4)
    shape = n, actions, n
    successors = rng.integers(1, rng.integers(1, n + 1) + 1, (n, actions, 1))
    p = rng.uniform(0.05, 1, shape) * (rng.random(shape).argsort(-1) < successors)
    rewards = rng.integers(-2, 4, shape) * 1.0 if seed % 2 else rng.normal(1, 2, shape)
    durations = rng.lognormal(0, 1, shape) if timed else np.ones(shape)
    allowed = rng.random((n, actions)).argsort(-1) < rng.integers(1, actions + 3, (n, 1))
    start = rng.dirichlet(np.ones(n)) if seed % 3 else np.eye(n)[0]
    return Arrays(p / p.sum(-1, keepdims=True), rewards, durations, allowed, start)


def limit_by_squaring(p):
    """The Cesaro limit, as a high power of the lazy chain."""
    limit = (p + np.eye(p.shape[-1])) / 2
    for _ in range(50):
        limit = limit @ limit
        limit /= limit.sum(-1, keepdims=True)
    return limit


def limit_by_fractions(p):
    """The Cesaro limit as Abel's, in rational arithmetic with a discount of 1 - 2^-1000."""
    tiny, n = Fraction(1, 2**1000), p.shape[-1]
    limits = []
    for matrix in p:
        moves = np.vectorize(Fraction, otypes="O")(matrix * (1 - np.eye(n)))
        eye = np.eye(n, dtype=int).astype(object)
        work = np.hstack([eye * (moves.sum(1) + tiny) - moves, eye * tiny])
        for k in range(n):
            work[k] /= work[k, k]
            for i in np.flatnonzero((work[:, k] != 0) & (np.arange(n) != k)):
                work[i] -= work[i, k] * work[k]
        limits.append(work[:, n:].astype(float))
    return np.array(limits)


class Rates(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray
    step_mean: np.ndarray
    step_duration: np.ndarray

    def score(self, penalty):
        return self.mean - penalty * self.variance


def rates(arrays, policies, limit_of=limit_by_squaring):
    """The long-run rates of deterministic policies (policies, S)."""
    p, r, t = (x[np.arange(len(arrays.start)), np.atleast_2d(policies)] for x in arrays[:3])
    limit = limit_of(p)
    share = arrays.start @ limit
    duration = np.einsum("bij,bjk,bjk->bi", limit, p, t)
    step_mean = np.einsum("bi,bij,bij->b", share, p, r)
    mean, variance = (
        np.einsum("bi,bij,bij->b", share / duration, p, x)
        for x in (r, (r - step_mean[:, None, None]) ** 2)
    )
    return Rates(mean, variance, step_mean, (share * duration).sum(-1))


def is_weakly_communicating(arrays):
    """Whether all the states that are recurrent under some policy can reach each other."""
    n = len(arrays.start)
    limits = limit_by_squaring(arrays.transitions[np.arange(n), arrays.policies()])
    recurrent = (limits.diagonal(axis1=1, axis2=2) > 1e-200).any(0)
    graph = (arrays.transitions * arrays.allowed[..., None]).any(1) + np.eye(n)
    return np.linalg.matrix_power(graph, n)[np.ix_(recurrent, recurrent)].all()


def with_rare_moves(arrays, seed, coupling):
    rng = np.random.default_rng(seed)
    shape = arrays.transitions.shape
    p = arrays.transitions + coupling * rng.uniform(0.5, 2, shape) * (rng.random(shape) < 0.25)
    return arrays._replace(transitions=p / p.sum(-1, keepdims=True))


def with_wild_rewards(arrays, seed):
    scales = 10.0 ** np.random.default_rng(seed).choice([-6, 0, 0, 9], (*arrays.allowed.shape, 1))
    return arrays._replace(rewards=arrays.rewards * scales)


def outcome_rates(arrays, policies):
    """The rates (policies, S * S) of each move per unit of time, and the moves' rewards."""
    p, r, t = (x[np.arange(len(arrays.start)), np.atleast_2d(policies)] for x in arrays[:3])
    limit = limit_by_squaring(p)
    visits = arrays.start @ limit / np.einsum("bij,bjk,bjk->bi", limit, p, t)
    return (visits[..., None] * p).reshape(len(p), -1), r.reshape(len(p), -1)


def cvar(arrays, policies, tail):
    """Fill the tail with the worst rewards first, and average it."""
    rate, reward = outcome_rates(arrays, policies)
    rate, reward = (np.take_along_axis(x, reward.argsort(-1), -1) for x in (rate, reward))
    filled = np.minimum(rate.cumsum(-1), tail * rate.sum(-1, keepdims=True))
    return (np.diff(filled, prepend=0) * reward).sum(-1) / tail


def shortfall(arrays, policies, target, power):
    rate, reward = outcome_rates(arrays, policies)
    return (rate * np.where(reward < target, abs(target - reward) ** power, 0)).sum(-1)


def total_variance(arrays, policies):
    """The variance of the martingale's increments, with the bias from the fundamental matrix."""
    p, r, t = (x[np.arange(len(arrays.start)), np.atleast_2d(policies)] for x in arrays[:3])
    limit, mean = limit_by_squaring(p), rates(arrays, policies).mean
    excess = r - mean[:, None, None] * t
    expected = (p * excess).sum(-1)[..., None]
    bias = np.linalg.solve(np.eye(p.shape[-1]) - p + limit, expected)
    increments = (excess + bias.swapaxes(1, 2) - bias).reshape(len(p), -1)
    drifts = (abs(limit @ expected)[..., 0] > 1e-9) & (arrays.start @ limit > 1e-12)
    found = (outcome_rates(arrays, policies)[0] * increments**2).sum(-1)
    return np.where(drifts.any(-1), np.inf, found)
