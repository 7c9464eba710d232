"""The package's structure: imports run one way, and every name and folder has one job."""

import ast
import collections
import graphlib
import re
from pathlib import Path

import pytest

import jaxrl_vp as vp

PACKAGE = Path(vp.__file__).parent
DESIGN = (Path(__file__).parent.parent / "docs/design.md").read_text("utf-8")
ROWS = re.findall(r"^\| (`.*?`) \|", DESIGN.partition("## Decisions")[0], re.MULTILINE)
LAYER = {name: k for k, row in enumerate(ROWS) for name in re.findall(r"`([\w.]+)`", row)}


def module_name(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


TREES = {
    module_name(path): ast.parse(path.read_text("utf-8"))
    for path in PACKAGE.rglob("*.py")
    if not module_name(path).startswith("__")
}


def imported_by(tree):
    """Yield the modules that a file imports anywhere, inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "jaxrl_vp":
            source = node.module.partition(".")[2]
            for alias in node.names:
                inner = f"{source}.{alias.name}".lstrip(".")
                yield inner if inner in TREES else source


IMPORTS = {name: set(imported_by(tree)) - {""} for name, tree in TREES.items()}


def part_of(module):
    """Return the innermost folder or file of the design's table that holds a module."""
    return max((part for part in LAYER if f"{module}.".startswith(f"{part}.")), key=len)


def test_the_design_lists_every_folder():
    folders = {module_name(path) for path in PACKAGE.glob("*/**/__init__.py")}
    assert folders - LAYER.keys() == set()


def test_no_part_imports_from_a_row_below_it():
    pairs = {(name, other) for name, others in IMPORTS.items() for other in others}
    assert {(a, b) for a, b in pairs if LAYER[part_of(b)] > LAYER[part_of(a)]} == set()


def test_no_files_import_each_other_in_a_circle():
    try:
        graphlib.TopologicalSorter(IMPORTS).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))


def test_neither_the_exact_answers_nor_the_engine_know_a_learner():
    tops = {(a.split(".")[0], b.split(".")[0]) for a, others in IMPORTS.items() for b in others}
    assert not {("exact", "learners"), ("engine", "learners"), ("learners", "model")} & tops


def test_only_the_compiler_leans_on_the_internals_of_jax_and_xla():
    internals = re.compile(r"jax\.(extend|_src)|xla_cpu|xla_metadata")
    leaning = {name for name, tree in TREES.items() if internals.search(ast.unparse(tree))}
    assert leaning
    assert {name for name in leaning if not name.startswith("engine.backends.compiler")} == set()


def test_no_class_name_is_used_twice():
    homes = collections.defaultdict(list)
    for name, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(name)
    assert {name: places for name, places in homes.items() if len(places) > 1} == {}


def test_no_folder_is_a_heap():
    counts = collections.Counter(path.parent for path in PACKAGE.rglob("[!_]*.py"))
    assert {folder.name: count for folder, count in counts.items() if count > 15} == {}


def test_type_checkers_see_the_same_names():
    stub = (PACKAGE / "__init__.pyi").read_text("utf-8")
    assert sorted(re.findall(r" as (\w+)", stub)) == sorted(vp.__all__)
