"""Operations on lists of entries and of edges, in time and memory that grow with their length."""

import numpy as np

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
    from scipy.sparse import csgraph, csr_array

    graph = csr_array((np.ones(len(tails)), (tails, heads)), shape=(len(sources),) * 2)
    if not sources.any():
        return sources
    return np.isfinite(csgraph.dijkstra(graph, indices=np.flatnonzero(sources), min_only=True))


def on_cycles(n_nodes: int, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Return a mask of the nodes that can be returned to."""
    from scipy.sparse import csgraph, csr_array

    graph = csr_array((np.ones(len(tails)), (tails, heads)), shape=(n_nodes, n_nodes))
    _, component = csgraph.connected_components(graph, connection="strong")
    return np.bincount(tails[component[tails] == component[heads]], minlength=n_nodes) > 0
