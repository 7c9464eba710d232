"""What an answer must say of a model's episodes, if its numbers are not to mislead."""

import numpy as np

from jaxrl_vp.exact.chains.long_run import Chain
from jaxrl_vp.exact.chains.process import Process
from jaxrl_vp.model import Model
from jaxrl_vp.model.sparse import reachable


def joined(*notes: str | None) -> str | None:
    """Join the notes that there are."""
    return " ".join(filter(None, notes)) or None


def episodic_note(model: Model) -> str | None:
    """Warn that the long-run rates of an episodic model are all 0."""
    if not model.is_episodic:
        return None
    return (
        "This model is episodic: once an episode has ended it earns nothing, so its long-run rates "
        "say nothing of the episodes. Solve with discount=1 for the expected total of an episode. "
        "For the rates per unit of time when each episode follows the last, use "
        "model.with_restart()."
    )


def long_run_note(model: Model, policies: np.ndarray, subject: str = "This policy") -> str | None:
    """The note on the long-run rates of optimal policies, given as action indices (..., O)."""
    if model.restarting_pairs:
        restarts = np.isin(np.arange(model.allowed.size), model.restarting_pairs)
        for actions in np.atleast_2d(policies):
            if note := unfinished_note(model, actions, restarts, subject):
                return (
                    f"{note} The long-run rates do not reward finishing. For the best expected "
                    "total of an episode, solve with discount=1 and without with_restart()."
                )
    return episodic_note(model)


def unfinished_note(
    model: Model, actions: np.ndarray, is_final: np.ndarray, subject: str = "This policy"
) -> str | None:
    """Say so if a policy can get caught where it takes no (state, action) that `is_final`."""
    process = Process.of(model)
    actions = actions[process.observation]
    chain = Chain(process.moves(process.choices(actions)))
    finishes = is_final.ravel()[process.state * model.n_actions + actions]
    visited = reachable(process.start > 0, chain.moves.source, chain.moves.target)
    caught = visited & chain.recurrent & ~np.isin(chain.classes, chain.classes[finishes])
    if not caught.any():
        return None
    state = model.labels.states[process.state[caught.argmax()]]
    if (visited & finishes).any():
        return f"{subject} never finishes an episode once it reaches state {state!r}."
    return f"{subject} never finishes an episode: it stays for ever around state {state!r}."
