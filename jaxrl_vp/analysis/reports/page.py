"""Sections of sentences, tables and figures, as one HTML file that needs no other."""

import base64
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxrl_vp.errors import InputError
from jaxrl_vp.support.documents import Table, as_html, to_html
from jaxrl_vp.support.files import replacing

_DOTS_PER_INCH = 160
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
  max-width: 76rem; margin: 2rem auto; padding: 0 1.2rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; line-height: 1.25 }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #ddd }
p { max-width: 52rem }
nav a { margin-right: 1rem; display: inline-block }
a { color: #0072b2 }
table { display: block; overflow-x: auto; border-collapse: collapse; overflow-wrap: normal;
  font-variant-numeric: tabular-nums; margin-bottom: 1.5rem }
th, td { padding: 0.15rem 0.7rem }
th { border-bottom: 1px solid #888 }
tbody tr:nth-child(even) { background: #f4f5f7 }
figure { display: inline-block; vertical-align: top; width: min(100%, 36rem);
  margin: 0.6rem 1rem 1.2rem 0 }
img { width: 100% }
figcaption, small { font-size: 0.87rem; color: #555 }
"""


@dataclass(frozen=True)
class Plot:
    """A figure of a page.

    Attributes:
        name: The stem of its files.
        draw: A function that draws on the Matplotlib axes that it is given.
        caption: A sentence to show below it.
    """

    name: str
    draw: Callable[[Any], Any]
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """A part of a page.

    Attributes:
        title: Its heading.
        parts: Its paragraphs, tables and plots, in order.
    """

    title: str
    parts: Sequence[str | Table | Plot]


def write_page(
    folder: str | os.PathLike[str],
    title: str,
    sections: Sequence[Section],
    name: str = "report.html",
) -> Path:
    """Write a web page of your own, with figures/ (PDF, PNG) and tables/ (CSV, LaTeX) beside it.

    Args:
        folder: Where to write. Files of the same names are replaced.
        title: The page's heading.
        sections: Its contents.
        name: The page's file name.

    Returns:
        The path of the page, which needs no other file.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    taken: set[Path] = set()
    body = [f"<h1>{as_html(title)}</h1>"]
    if len(sections) > 3:
        links = (f'<a href="#s{k}">{as_html(each.title)}</a>' for k, each in enumerate(sections))
        body.append(f"<nav>{''.join(links)}</nav>")
    for k, section in enumerate(sections):
        body.append(f'<h2 id="s{k}">{as_html(section.title)}</h2>')
        body.extend(_part(part, folder, taken) for part in section.parts)
    body.append(
        "<p><small>Beside this page, figures/ has each figure as PDF and PNG, and tables/ has each "
        "table as CSV and LaTeX.</small></p>"
    )
    head = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
        f"<title>{as_html(title)}</title><style>{_STYLE}</style></head><body>"
    )
    _write_text(folder / name, "\n".join([head, *body, "</body></html>\n"]))
    return folder / name


def save_plot(draw: Callable[[Any], Any], *paths: str | os.PathLike[str]) -> None:
    """Draw a figure and save it, with no display.

    Args:
        draw: A function that draws on the Matplotlib axes that it is given.
        *paths: The files to write, each in the format of its extension.
    """
    from matplotlib import rc_context

    from jaxrl_vp.analysis.plots import canvas

    ax = canvas.axes()
    figure: Any = ax.figure
    # Publishers refuse the Type 3 fonts that Matplotlib embeds by default.
    with canvas.missing_glyphs_allowed(), rc_context({"pdf.fonttype": 42}):
        draw(ax)
        for path in paths:
            with replacing(path) as temporary:
                figure.savefig(temporary, dpi=_DOTS_PER_INCH)
            figure.set_layout_engine("none")  # laying out takes as long as drawing


def _part(part: str | Table | Plot, folder: Path, taken: set[Path]) -> str:
    if isinstance(part, Plot):
        stem = _new_stem(folder / "figures", part.name, taken)
        save_plot(part.draw, stem.with_suffix(".png"), stem.with_suffix(".pdf"))
        image = base64.b64encode(stem.with_suffix(".png").read_bytes()).decode()
        return (
            f'<figure><img alt="{as_html(part.name)}" src="data:image/png;base64,{image}">'
            f"<figcaption>{as_html(part.caption)}</figcaption></figure>"
        )
    if isinstance(part, Table):
        stem = _new_stem(folder / "tables", part.name, taken)
        part.to_csv(stem.with_suffix(".csv"))
        _write_text(stem.with_suffix(".tex"), part.to_latex())
    elif not isinstance(part, str):
        raise InputError(f"a section holds text, a Table or a Plot, not a {type(part).__name__}")
    return to_html([part])


def _new_stem(folder: Path, name: str, taken: set[Path]) -> Path:
    """Make a file's name from any text, different from the page's others."""
    folder.mkdir(exist_ok=True)
    slug = re.sub("[^a-z0-9]+", "-", name.lower())[:60].strip("-") or "unnamed"

    def candidates() -> Iterator[Path]:
        yield folder / slug
        yield from (folder / f"{slug}-{k}" for k in range(2, len(taken) + 2))

    stem = next(each for each in candidates() if each not in taken)
    taken.add(stem)
    return stem


def _write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
