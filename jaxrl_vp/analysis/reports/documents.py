"""Sentences and tables, and their forms for a terminal, a web page, LaTeX and a spreadsheet.

Whatever form it takes, text stays text: nothing in a label is obeyed as markup.
"""

import html
import numbers
import os
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from rich.cells import cell_len

from jaxrl_vp.support.spreadsheet import write_csv
from jaxrl_vp.support.text import printable

_WIDTH = 100
_WIDEST_CELL = 30
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be options
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def as_html(text: Any) -> str:
    return html.escape(printable(text))


def percent(share: float) -> str:
    """Round a share, but never to 0% or 100% from anything else."""
    digits = next((d for d in range(1, 7) if 0 < round(100 * share, d) < 100), 0)
    return f"{round(100 * share, digits):.8g}%"


@dataclass(frozen=True, eq=False)
class Table:
    """A data frame with a caption. The index is not shown.

    Attributes:
        name: The stem of its files.
        formats: By column, a format such as ".2g" or a function from a number to text. Others get
            six digits, and the CSV file keeps them all.
        rows: The most that are shown on a terminal or a page. Files hold every row.
    """

    name: str
    frame: pd.DataFrame
    caption: str = ""
    formats: dict[str, str | Callable[[Any], str]] | None = None
    rows: int = 60

    def __str__(self) -> str:
        columns = [_shortened(column) for column in zip(*self._cells(self.rows), strict=True)]
        lines, widths = zip(*columns, strict=True), [max(map(cell_len, each)) for each in columns]

        def padded(cell: str, width: int, is_number: bool) -> str:
            gap = " " * (width - cell_len(cell))
            return gap + cell if is_number else cell + gap

        is_number = self._is_number()
        body = ["  ".join(map(padded, line, widths, is_number)).rstrip() for line in lines]
        return "\n".join(filter(None, [wrapped(self.caption), *body, self._left_out()]))

    def _repr_html_(self) -> str:
        styles = [f'style="text-align:{"right" if n else "left"}"' for n in self._is_number()]

        def row(tag: str, cells: list[str]) -> str:
            pairs = zip(styles, cells, strict=True)
            return f"<tr>{''.join(f'<{tag} {s}>{as_html(c)}</{tag}>' for s, c in pairs)}</tr>"

        head, *body = self._cells(self.rows)
        caption = f"{self.caption} {self._left_out()}".strip()
        return (
            (f"<p>{as_html(caption)}</p>" if caption else "")
            + f"<table><thead>{row('th', head)}</thead>"
            + f"<tbody>{''.join(row('td', cells) for cells in body)}</tbody></table>"
        )

    def to_latex(self) -> str:
        """A `tabular` that needs the booktabs package."""
        head, *body = (
            " & ".join(printable(cell).translate(_LATEX) for cell in row) + r" \\"
            for row in self._cells(len(self.frame))
        )
        columns = "".join("r" if is_number else "l" for is_number in self._is_number())
        rules = r"\toprule", head, r"\midrule", *body, r"\bottomrule"
        return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *rules, r"\end{tabular}", ""])

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_csv(self.frame, path)

    def _is_number(self) -> list[bool]:
        return [dtype.kind in "iuf" for dtype in self.frame.dtypes]

    def _cells(self, rows: int) -> list[list[str]]:
        formats = [(self.formats or {}).get(name) for name in self.frame]
        body = self.frame.head(rows).itertuples(index=False)
        return [list(map(str, self.frame)), *(list(map(_cell, row, formats)) for row in body)]

    def _left_out(self) -> str:
        count = len(self.frame) - self.rows
        return f"({count:,} more rows are not shown.)" if count > 0 else ""


def _shortened(cells: Sequence[str]) -> list[str]:
    """Cut a column's long cells, unless two that differ would then look alike."""
    short = [printable(cell, _WIDEST_CELL) for cell in cells]
    return short if len(set(short)) == len(set(cells)) else list(map(printable, cells))


def _cell(value: Any, form: str | Callable[[Any], str] | None) -> str:
    if pd.isna(value) is True:
        return ""
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        return str(value)
    if callable(form):
        return form(value)
    return format(value + 0, form or ("," if isinstance(value, numbers.Integral) else ".6g"))


def wrapped(sentences: str) -> str:
    return textwrap.fill(printable(sentences), _WIDTH, break_on_hyphens=False)


def to_text(parts: Iterable[str | Table]) -> str:
    return "\n\n".join(wrapped(part) if isinstance(part, str) else str(part) for part in parts)


def to_html(parts: Iterable[str | Table]) -> str:
    return "\n".join(
        f"<p>{as_html(part)}</p>" if isinstance(part, str) else part._repr_html_() for part in parts
    )
