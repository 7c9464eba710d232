"""Sentences and tables, and their forms for a terminal, a web page, LaTeX and a spreadsheet.

Whatever form it takes, text stays text: nothing in a label is obeyed as markup.
"""

import html
import io
import numbers
import os
import shutil
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jaxrl_vp.support.spreadsheet import write_csv
from jaxrl_vp.support.text import printable

if TYPE_CHECKING:  # pandas and rich are slow to import, and `solve` may print nothing
    import pandas as pd
    from pandas.io.formats.style import Styler

_WIDTH = 100
_UNLIMITED = 10**9
# The escapes of pandas leave out the last six.
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be options
)


def as_html(text: Any) -> str:
    """Escape text for a web page."""
    return html.escape(printable(text))


def percent(share: float) -> str:
    """Round a share, but never to 0% or 100% from anything else."""
    digits = next((d for d in range(1, 7) if 0 < round(100 * share, d) < 100), 0)
    return f"{round(100 * share, digits):.8g}%"


@dataclass(frozen=True, eq=False)
class Table:
    """A data frame with a caption, which prints in a terminal, in a notebook and on a page.

    The frame's index is not shown, and a missing value is shown as a blank.

    Attributes:
        name: The stem of the table's files, when it is part of a page.
        frame: The data.
        caption: A sentence to show above it.
        formats: By column, a format such as ".2g", or a function from a number to text.
        rows: The most rows that a terminal or a page shows. Files hold every row.
        digits: The significant digits of columns with no format. A CSV file keeps them all.
        widest: The length to which cells are cut if the table is too wide for a terminal, or None.

    Examples:
        >>> import pandas as pd
        >>> import jaxrl_vp as vp
        >>> frame = pd.DataFrame({"policy": ["bold", "careful"], "mean": [11.04, 8.625]})
        >>> print(vp.analysis.Table("means", frame))
        policy    mean
        bold     11.04
        careful  8.625
    """

    name: str
    frame: "pd.DataFrame"
    caption: str = ""
    formats: Mapping[str, str | Callable[[Any], str]] | None = None
    rows: int = 60
    digits: int = 6
    widest: int | None = 30

    def __str__(self) -> str:
        from rich import console, table, text

        grid = table.Table.grid(padding=(0, 2))
        for side in self._sides():
            grid.add_column(justify=side)
        columns = self._columns(self.rows)
        is_wide = sum(max(map(len, column)) + 2 for column in columns) > _WIDTH
        columns = [_shortened(column, self.widest if is_wide else None) for column in columns]
        for row in zip(*columns, strict=True):
            grid.add_row(*map(text.Text, row))
        screen = io.StringIO()
        plain: dict[str, Any] = {"color_system": None, "force_jupyter": False}
        console.Console(file=screen, width=_UNLIMITED, height=1, **plain).print(grid)
        body = map(str.rstrip, screen.getvalue().splitlines())
        return "\n".join(filter(None, [wrapped(self.caption), *body, self._left_out()]))

    def _repr_html_(self) -> str:
        styles: Any = [
            {"selector": f".col{k}", "props": f"text-align: {side}"}
            for k, side in enumerate(self._sides())
        ]
        caption = f"{self.caption} {self._left_out()}".strip()
        body = self._styler(self.rows, as_html).set_table_styles(styles).to_html()
        return to_html([caption] * bool(caption)) + body

    def to_latex(self) -> str:
        """Write every row as LaTeX.

        Returns:
            A `tabular` environment, which needs the booktabs package.
        """
        import pandas as pd

        styler = self._styler(len(self.frame), lambda cell: printable(cell).translate(_LATEX))
        with pd.option_context("styler.render.max_elements", _UNLIMITED):
            return styler.to_latex(hrules=True, column_format="".join(s[0] for s in self._sides()))

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write every row and digit, with text that a spreadsheet will not run as a formula.

        Args:
            path: The file to write or replace.
        """
        write_csv(self.frame, path)

    def _sides(self) -> list[Any]:
        return ["right" if dtype.kind in "iuf" else "left" for dtype in self.frame.dtypes]

    def _columns(self, rows: int) -> list[list[str]]:
        """Each column as text, with its name first."""
        return [
            [
                str(name),
                *(self._cell(value, name) for value in column.to_numpy(object, na_value="")),
            ]
            for name, column in self.frame.head(rows).items()
        ]

    def _cell(self, value: Any, column: Any) -> str:
        if not isinstance(value, numbers.Real) or isinstance(value, bool):
            return str(value)
        usual = "," if isinstance(value, numbers.Integral) else f".{self.digits}g"
        form = (self.formats or {}).get(column, usual)
        return form(value) if callable(form) else format(value + 0, form)

    def _styler(self, rows: int, escape: Callable[[str], str]) -> "Styler":
        import pandas as pd

        columns = [list(map(escape, column)) for column in self._columns(rows)]
        cells = pd.DataFrame([each[1:] for each in columns], [each[0] for each in columns])
        return cells.T.style.hide()

    def _left_out(self) -> str:
        count = len(self.frame) - self.rows
        return f"({count:,} more rows are not shown.)" if count > 0 else ""


def _shortened(cells: list[str], widest: int | None) -> list[str]:
    """Cut a column's long cells, unless two that differ would then look alike."""
    short = [printable(cell, widest) for cell in cells]
    return short if len(set(short)) == len(set(cells)) else list(map(printable, cells))


def terminal_width() -> int:
    """Return the most characters to put on a line."""
    return min(shutil.get_terminal_size((_WIDTH, 1)).columns, _WIDTH)


def wrapped(sentences: str) -> str:
    """Break a paragraph into lines for a terminal."""
    return textwrap.fill(printable(sentences), terminal_width(), break_on_hyphens=False)


def to_text(parts: Iterable[str | Table], gap: str = "\n\n") -> str:
    """Join paragraphs and tables for a terminal."""
    return gap.join(wrapped(part) if isinstance(part, str) else str(part) for part in parts)


def to_html(parts: Iterable[str | Table]) -> str:
    """Join paragraphs and tables for a web page."""
    return "\n".join(
        f"<p>{as_html(part)}</p>" if isinstance(part, str) else part._repr_html_() for part in parts
    )


class Document:
    """An answer that shows its `parts()`, in a terminal and in a notebook."""

    def parts(self) -> list[str | Table]:
        """Return the paragraphs and tables, in order."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return to_text(self.parts(), gap="\n")

    def _repr_html_(self) -> str:
        return to_html(self.parts())
