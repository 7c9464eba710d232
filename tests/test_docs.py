"""The manual's examples run and print what it shows, and its links lead somewhere.

A `text` block straight after a `python` block is what that block prints. Numbers may differ, since
they vary with the machine and the version of JAX, and a line of `...` stands for any lines.
"""

import contextlib
import io
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LINES = r"(?:(?!```).*\n)*"
EXAMPLE = re.compile(rf"^```python\n(?P<code>{LINES})```\n*(?:```text\n(?P<shown>{LINES}))?", re.M)
NUMBER = re.compile(r"[-+]?\d+(?:,\d{3})*(?:\.\d*)?(?:e[-+]?\d+)?")
RULE = re.compile(r"([-=─━])\1+")


def masked(text):
    """A text without its numbers, nor the padding, rules and line breaks that depend on them."""
    return RULE.sub(r"\1", "".join(NUMBER.sub("#", text).split()))


def agrees(shown, printed):
    parts = (re.escape(masked(part)) for part in re.split(r"^ *\.\.\.$", shown, flags=re.M))
    return bool(re.fullmatch(".*".join(parts), masked(printed)))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda x: x.name,
)
@pytest.mark.filterwarnings("ignore:drop_dead_ends left out")
def test_the_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("COLUMNS", "100")
    text, names, wrong = page.read_text("utf-8"), {"__name__": "__main__"}, []
    for example in EXAMPLE.finditer(text):
        above = text.count("\n", 0, example.start("code"))  # so a traceback has the page's lines
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile("\n" * above + example["code"], page, "exec"), names)
        printed = re.sub(r" +$", "", output.getvalue(), flags=re.M)
        if example["shown"] is not None and not agrees(example["shown"], printed):
            wrong.append(f"The example at {page.name}:{above} prints\n\n```text\n{printed}```")
    if wrong:
        pytest.fail("\n\n".join(wrong), pytrace=False)


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("gain  8.625\n----  -----", "gain   -1,010.5e-03\n----  -------------\n", True),
        ("[ 1.   -2.25]", "[10.5  3.  ]", True),
        ("first\n...\nlast", "first\na\nb\nlast", True),
        ("first\n...", "first", True),
        ("up to 9 in\nall", "up to 10\nin all", True),
        ("first\n...\nlast", "first\na", False),
        ("first", "first\nmore", False),
        ("gain 1", "loss 1", False),
        ("gain 1", "gain nan", False),
        ("1 2", "1 2 3", False),
        ("gain 1", "", False),
    ],
)
def test_only_numbers_and_lines_left_out_may_differ(shown, printed, expected):
    assert agrees(shown, printed) == expected


def test_every_link_leads_to_a_file():
    broken = [
        (page.name, target)
        for page in PAGES
        for target in re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
        if not (page.parent / target).exists()
    ]
    assert not broken


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
