"""`jaxrl-vp list`."""

from typing import Annotated, Any

from typer import Argument

import jaxrl_vp as vp
from jaxrl_vp.errors import InputError, unknown_name


def list_names(
    name: Annotated[str | None, Argument(help="A problem, learner or study to describe.")] = None,
) -> None:
    """List the problems, the learners and the studies."""
    from jaxrl_vp.learners import registry

    problems, learners = vp.problems.catalogue(), registry.catalogue()
    studies = vp.studies.catalogue()
    if name is None:
        kinds: dict[str, list[Any]] = {
            "Problems": problems,
            "Learners": learners,
            "Studies": studies,
        }
        sections = (
            "\n".join([title, *(f"  {each.name:<25}{each.summary}" for each in entries)])
            for title, entries in kinds.items()
        )
        print("\n\n".join(sections))
        return
    known = {each.name: (each.summary, "env.", each.parameters) for each in problems}
    known |= {each.name: (each.summary, "", each.settings) for each in learners}
    known |= {
        each.name: (f"{each.summary}\nTo run this study: jaxrl-vp reproduce {each.name}", "", {})
        for each in studies
    }
    if name not in known:
        raise InputError(unknown_name("problem, learner or study", name, known))
    summary, prefix, defaults = known[name]
    print(summary, *(f"  {prefix}{key}={value!r}" for key, value in defaults.items()), sep="\n")
