"""Plain views of a Model, for comparing one with what a test expects."""

from collections import Counter

import numpy as np
import pytest


def dense(model):
    """Return transitions (S, A, S) and the expected reward of each."""
    o = model.outcomes
    p, paid = np.zeros((2, model.n_states, model.n_actions, model.n_states))
    np.add.at(p, (o.state, o.action, o.next_state), o.probability)
    np.add.at(paid, (o.state, o.action, o.next_state), o.probability * o.reward)
    return p, np.divide(paid, p, out=paid, where=p > 0)


def by_label(model):
    """Return {(state, action, next state, reward, duration, observation): probability}."""
    states, actions, observations = model.labels
    table = Counter()
    for i, a, p, j, r, t, y in zip(*model.outcomes, strict=True):
        table[states[i], actions[a], states[j], float(r), float(t), observations[y]] += p
    for i, y, p in zip(*model.first, strict=True):
        table["start", states[i], observations[y]] += p
    return dict(table)


def row(model, state, action):
    """Return {(next state, reward): probability}."""
    table = Counter()
    for key, p in by_label(model).items():
        if len(key) == 6 and key[:2] == (state, action):
            table[key[2:4]] += p
    return dict(table)


def assert_same(model, other):
    assert by_label(model) == pytest.approx(by_label(other), rel=1e-12, abs=0)
    assert list(map(set, model.labels)) == list(map(set, other.labels))
    assert (model.discount, model.costs) == (other.discount, other.costs)
