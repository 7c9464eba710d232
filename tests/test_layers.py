"""Imports run one way, in the order of the table in docs/design.md."""

import ast
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import jaxrl_vp as vp

PACKAGE = Path(vp.__file__).parent
DESIGN = (Path(__file__).parent.parent / "docs/design.md").read_text("utf-8")
ROWS = re.findall(r"^\| (`.*?`) \|", DESIGN.partition("## Decisions")[0], re.MULTILINE)
LAYER = {name: k for k, row in enumerate(ROWS) for name in re.findall(r"`(\w+)`", row)}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == "jaxrl_vp":
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("jaxrl_vp."):
            yield node.module.split(".")[1]


def imports():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not part.startswith("__"):
            yield from ((part, other) for other in imported_parts(path))


def test_no_part_imports_from_a_row_below_it():
    assert {(part, other) for part, other in imports() if LAYER[other] > LAYER[part]} == set()


def test_neither_the_exact_answers_nor_the_engine_know_a_learner():
    assert not {("exact", "learners"), ("engine", "learners"), ("learners", "model")} & {*imports()}


def test_every_public_name_loads_and_is_in_the_manual():
    manual = (Path(__file__).parent.parent / "docs/api.md").read_text("utf-8")
    names = [name for name in vp.__all__ if getattr(vp, name)]
    names += [*vp.exact.__all__, *vp.learners.__all__, *vp.policies.__all__, *vp.envs.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", manual)] == []


def test_type_checkers_see_the_same_names():
    stub = (PACKAGE / "__init__.pyi").read_text("utf-8")
    assert sorted(re.findall(r" as (\w+)", stub)) == sorted(vp.__all__)


def test_every_part_is_there_after_a_bare_import():
    parts = [each.name for each in pkgutil.iter_modules(vp.__path__) if each.name[0] != "_"]
    # Importing one part binds those that it uses, so each is unbound again before its turn.
    script = f"""
import jaxrl_vp as vp
for name in {parts}:
    vars(vp).pop(name, None)
    assert getattr(vp, name).__name__ == f"jaxrl_vp.{{name}}"
assert not hasattr(vp, "simulations")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
