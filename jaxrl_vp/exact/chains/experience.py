"""Where a discounted learner spends its time, which in an episodic model is not where it ends."""

from dataclasses import replace

from scipy import sparse

from jaxrl_vp.exact.chains.process import Process
from jaxrl_vp.model import Model


def within_episodes(model: Model) -> sparse.csr_array:
    """Return the successors of each choice, with none for the step that ends an episode."""
    process = Process.of(model)
    if not model.is_episodic:
        return process.successors
    goes_on = ~model.terminal[process.state[process.node]]
    return sparse.diags_array(1.0 * goes_on, format="csr") @ process.successors


def experienced(model: Model) -> Process:
    """Return the process that a sweep runs: one step in a terminal state, and then a new start."""
    process = Process.of(model)
    if not model.is_episodic:
        return process
    ends = model.terminal[process.state[process.node]]
    restarts = sparse.csr_array(1.0 * ends[:, None]) @ sparse.csr_array(process.start[None])
    return replace(process, successors=within_episodes(model) + restarts)
