"""CSV files with one row for each outcome. `Model.from_frame` gives the columns their meaning."""

import csv
from array import array
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from sys import intern
from typing import Any

import numpy as np
import pandas as pd

from jaxrl_vp.errors import InputError, ModelError
from jaxrl_vp.formats.numerals import read_numbers
from jaxrl_vp.model import Model
from jaxrl_vp.model.limits import check_size
from jaxrl_vp.model.sources.cells import coded, holds_flags, is_datum, several
from jaxrl_vp.model.sources.columns import LABEL_COLUMNS, MEASURE, Titles, count_known
from jaxrl_vp.support.spreadsheet import unescape, write_csv

_SEPARATORS = ",;\t|"
_TITLE_LINES = 100


def read(
    path: Path, decimal: str | None = None, encoding: str = "utf-8-sig", **options: Any
) -> Model:
    """Read a .csv or .tsv file. The `options` are those of `Model.from_frame`."""
    options["ignore"] = ignore = several(options.get("ignore"))  # an iterator would be used up
    columns = options.get("columns")
    with path.open(encoding=encoding, newline="") as file:
        check_size("outcomes", sum(1 for _ in file) - _TITLE_LINES)
        file.seek(0)
        top = list(islice(file, _TITLE_LINES))
        line, separator, titles = _find_header(top, columns)
        try:
            header = Titles(titles, columns, ignore)
        except InputError as error:
            raise ModelError(f"line {line}: {error}") from None
        for number, text in enumerate(top[: line - 1], start=1):
            if _is_a_row(text, separator, header):
                raise ModelError(f"line {number}: this row is above the header, on line {line}")
        file.seek(0)
        frame = _read_cells(islice(file, line, None), line, separator, header)

    found = header.found
    for k in found["state"], found["action"], found["next_state"]:
        codes, texts = pd.factorize(frame[k])
        frame[k] = np.array([unescape(text) for text in texts], object)[codes]
    numeric = {name: k for name, k in found.items() if name not in (*LABEL_COLUMNS, "terminated")}
    numeric = {n: k for n, k in numeric.items() if not (MEASURE in n and holds_flags(frame[k]))}
    cells = frame[list(numeric.values())].set_axis(list(numeric), axis=1)
    for name, values in read_numbers(cells, separator, decimal).items():
        frame[found[str(name)]] = values
    return Model.from_frame(frame.set_axis(header.titles, axis=1), **options, name=path.stem)


def write(model: Model, path: Path) -> None:
    """Write a .csv or .tsv file, or say what would not read back."""
    if model.is_partially_observed:
        raise ModelError("a CSV file cannot hold observations. Write .npz or .pomdp")
    outcomes = model.outcomes
    states, actions, _ = (np.array(names, object) for names in model.labels)
    columns = {
        "state": states[outcomes.state],
        "action": actions[outcomes.action],
        "next_state": states[outcomes.next_state],
        "probability": outcomes.probability,
        **({"cost": 0 - outcomes.reward} if model.costs else {"reward": outcomes.reward}),
    }
    if model.has_durations:
        columns["duration"] = outcomes.duration
    columns |= {MEASURE + name: amounts for name, amounts in model.measures.items()}
    if np.ptp(model.start):
        columns["start_probability"] = model.start[outcomes.state]
    if model.discount is not None:
        columns["discount"] = np.full(len(model.pair), model.discount)
    frame = pd.DataFrame(columns)

    for kind, names in (("state", states), ("action", actions)):
        _, kept, _ = coded(frame[kind])
        if lost := set(names) - set(kept):
            raise ModelError(
                f"{kind} {min(lost)!r} would not read back: a CSV file keeps no space round a "
                "label, no decimals on an id, no accent apart from its letter, no two labels that "
                "look the same, and no action that is never allowed. Write .npz"
            )
    write_csv(frame, path, separator="\t" if path.suffix.lower() == ".tsv" else ",")


def _split(text: str, separator: str) -> list[str]:
    cells = next(csv.reader([text[:100_000]], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _find_header(lines: list[str], columns: Any) -> tuple[int, str, list[str]]:
    """Return the line with the most column names that we know, its separator and its cells."""
    best: tuple[int, str, list[str]] = 0, ",", []
    most = 0, 0
    for line, text in enumerate(lines, start=1):
        for separator in _SEPARATORS:
            titles = _split(text, separator)
            filled = [k for k, title in enumerate(titles) if title]
            merit = count_known(titles, columns), len(filled)
            if merit > most:
                best, most = (line, separator, titles[: filled[-1] + 1]), merit
    if not best[0]:
        raise ModelError("the file is empty, or has no header near its top")
    return best[0], best[1], list(map(unescape, best[2]))


def _is_a_row(text: str, separator: str, header: Titles) -> bool:
    """Say whether a line that is about to be passed over holds a transition."""
    cells = dict(enumerate(_split(text, separator)))
    filled = all(cells.get(header.found[name]) for name in ("state", "action", "next_state"))
    return filled and is_datum(cells.get(header.found["probability"], ""))


def _read_cells(lines: Iterable[str], above: int, separator: str, header: Titles) -> pd.DataFrame:
    """Return the cells as text, indexed by the line on which each row starts."""
    width = len(header.titles)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    cells, starts, lengths, line = list[str](), array("q"), array("q"), above + 1
    try:
        for row in reader:
            if above + reader.line_num > line:
                quoted = (text for cell in row for text in cell.splitlines()[1:])
                if any(_is_a_row(text, separator, header) for text in quoted):
                    raise csv.Error("a quoted cell holds the rows that follow")
            if "".join(row[width:]).strip():
                raise _too_many_cells(line, width, separator)
            if "".join(row).strip():
                lengths.append(len(row))
                cells += [intern(cell.strip()) for cell in row[:width]] + [""] * (width - len(row))
                starts.append(line)
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ModelError(f"line {line}: {error}. Is a quote left open?") from None
    table = np.array(cells, object).reshape(-1, width)
    if separator == "," and width in lengths and width - 1 not in header.found.values():
        # An unquoted 2,5 pushes its 5 into an empty note, and leaves only a blank cell too many.
        for k in np.flatnonzero(np.array(lengths) > width).tolist():
            if table[k, -1].isdecimal():
                raise _too_many_cells(starts[k], width, separator)
    return pd.DataFrame(table, pd.Index(np.array(starts), name="line"), dtype=object)


def _too_many_cells(line: int, width: int, separator: str) -> ModelError:
    return ModelError(
        f"line {line}: there are more cells than the header's {width}. A cell that holds "
        f"{separator!r}, such as a number or a name, must be in quotes"
    )
