"""Steps along the trace of a large table, which touch only the row that was visited.

Between its visits, a row's trace only decays and its parameters only move along that trace. Any
number of such steps come to three numbers, a `Lag`, which the row makes up when it is next read.

The lags are kept in a tree, with lazy propagation: a row's lag is its leaf's, followed by those of
the nodes above it. A step is added to the roots alone, and a visit hands the lags on its path down
to their other children. So a step's cost grows as the logarithm of the number of rows. Nothing is
divided or cut off, so the result is exact up to rounding for any decay.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp.draws import in_range
from jaxrl_vp.tables import Compensated, write

_MOST_ROOTS = 128  # all are updated at every step, but by vector instructions
_CHILDREN = 8
_VECTOR = 16  # entries, to which the roots are padded


class Lag(NamedTuple):
    """The map params += credit * trace - shrinkage * params, and then trace *= fade."""

    credit: Any
    shrinkage: Any
    fade: Any

    @classmethod
    def none(cls, *shape: int) -> "Lag":
        return cls(jnp.zeros(shape), jnp.zeros(shape), jnp.ones(shape))

    def then(self, later: "Lag") -> "Lag":
        return Lag(
            self.credit + (later.credit * self.fade - later.shrinkage * self.credit),
            self.shrinkage + later.shrinkage * (1 - self.shrinkage),
            self.fade * later.fade,
        )

    def applied(self, params: Compensated, trace: Array) -> tuple[Compensated, Array]:
        return params.add(self.credit * trace - self.shrinkage * params.value), self.fade * trace


Lags = tuple[Lag, ...]  # the roots, and then each lower level on (parent, child)


def no_lags(rows: int) -> Lags:
    """Return the tree of a table that is up to date."""
    if rows <= _MOST_ROOTS:
        return (Lag.none(rows + -rows % _VECTOR),)
    parents = -(-rows // _CHILDREN)
    return *no_lags(parents), Lag.none(parents, _CHILDREN)


class LazyTable(NamedTuple):
    """Parameters and their trace, with each row as it was at its last visit."""

    params: Compensated
    trace: Array
    lags: Lags

    def logits(self, row: Array) -> Array:
        """Return a row of the parameters as it is now."""
        return self._caught_up(row)[0].value

    def stepped(
        self, row: Array, score: Array, decay: float, gain: Array, shrinkage: Array
    ) -> "LazyTable":
        """Decay the trace, add a row's score, and add gain * trace - shrinkage * params."""
        params, trace = self._caught_up(row)
        visited = Lag(gain, shrinkage, 1).applied(params, decay * trace + score)
        params, trace = _written((self.params, self.trace), row, visited)
        lags = _behind(self.lags, row, Lag(gain * decay, shrinkage, decay))
        return LazyTable(params, trace, lags)

    def _caught_up(self, row: Array) -> tuple[Compensated, Array]:
        return _lag(self.lags, row).applied(*_at((self.params, self.trace), row))


def _lag(lags: Lags, node: Array) -> Lag:
    """Return the whole lag of a node of the lowest level."""
    above, level = lags[:-1], lags[-1]
    if not above:
        return _at(level, node)
    parent, child = _place(node, level)
    return _at(_at(level, parent), child).then(_lag(above, parent))


def _behind(lags: Lags, node: Array, step: Lag) -> Lags:
    """Add a step to the lag of every node of the lowest level but one, which then has none."""
    above, level = lags[:-1], lags[-1]
    if not above:
        return (_without(level.then(step), node),)
    parent, child = _place(node, level)
    family = _at(level, parent).then(_lag(above, parent).then(step))
    return *_behind(above, parent, step), _written(level, parent, _without(family, child))


def _without(nodes: Lag, node: Array) -> Lag:
    """Clear one node's lag. A selection joins the pass that made the others, as no write would."""
    is_cleared = jnp.arange(len(nodes.fade), dtype=node.dtype) == node
    return Lag(*(jnp.where(is_cleared, *each) for each in zip(Lag.none(), nodes, strict=True)))


def _place(node: Array, level: Lag) -> tuple[Array, Array]:
    parent, child = divmod(jnp.asarray(node, jnp.uint32), _CHILDREN)
    return in_range(parent, len(level.fade)), child


def _at(tree: Any, index: Array) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def _written(tree: Any, index: Array, entries: Any) -> Any:
    return jax.tree.map(lambda leaf, entry: write(leaf, index, entry), tree, entries)
