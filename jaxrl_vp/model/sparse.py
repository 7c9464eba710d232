"""Operations on lists of entries and of edges, in time and memory that grow with their length."""

import numpy as np
import scipy  # which loads its parts on first use

from jaxrl_vp.model.limits import check_size


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every (k, j) with j < counts[k], unless they are more outcomes than the limit."""
    check_size("outcomes", int(counts.sum()))
    k = np.repeat(np.arange(len(counts)), counts)
    return k, np.arange(len(k)) - (counts.cumsum() - counts)[k]


def join(keys: np.ndarray, sorted_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every (k, j) with keys[k] == sorted_keys[j]."""
    first = np.searchsorted(sorted_keys, keys)
    k, j = spread(np.searchsorted(sorted_keys, keys, side="right") - first)
    return k, first[k] + j


def reachable(sources: np.ndarray, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Return a mask of the nodes that edges tail -> head lead to from the mask `sources`."""
    if not sources.any():
        return sources
    graph, ends = _graph(len(sources), tails, heads), np.flatnonzero(sources)
    return np.isfinite(scipy.sparse.csgraph.dijkstra(graph, indices=ends, min_only=True))


def on_cycles(n_nodes: int, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Return a mask of the nodes that can be returned to."""
    graph = _graph(n_nodes, tails, heads)
    _, component = scipy.sparse.csgraph.connected_components(graph, connection="strong")
    return np.bincount(tails[component[tails] == component[heads]], minlength=n_nodes) > 0


def _graph(n_nodes: int, tails: np.ndarray, heads: np.ndarray) -> "scipy.sparse.csr_array":
    return scipy.sparse.csr_array((np.ones(len(tails)), (tails, heads)), (n_nodes, n_nodes))
