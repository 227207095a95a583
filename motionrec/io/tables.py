"""Delimited text and spreadsheets as people save them, and CSV that spreadsheets open safely."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np

from motionrec.core.errors import InputError
from motionrec.io.files import write_text

MAX_BYTES = 1 << 30
MAX_SPREADSHEET_CELLS = 50_000_000
HEADER_SEARCH_ROWS = 100
SPREADSHEETS = (".xlsx", ".xlsm")

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MISSING = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\N{EN DASH}", "\N{EM DASH}"}
_QUOTED = re.compile(r'"[^"]*"')
_NUMERAL = re.compile(r"[-+]?[\d.,]*\d[.,]?(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_SPACED_GROUP = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))")


def key(text: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", text.casefold())


@dataclass(frozen=True)
class Row:
    """A row that is not empty. `row[i]` is a cell without its padding, or "" past the row's end."""

    line: int
    text: str
    separator: str

    @cached_property
    def cells(self) -> list[str]:
        if '"' in self.text:
            cells = next(csv.reader([self.text], delimiter=self.separator, skipinitialspace=True))
        else:
            cells = self.text.split(self.separator)
        return [cell.strip() for cell in cells]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_numeric(self) -> bool:
        """Whether numbers outnumber words, as in data and not in titles, headers and notes."""
        cells = [_plain(cell) for cell in self.cells if cell.casefold() not in _MISSING]
        return 2 * sum(bool(_NUMERAL.fullmatch(cell)) for cell in cells) > len(cells)

    @property
    def is_total(self) -> bool:
        return any(key(cell) in ("total", "sum", "mean", "average") for cell in self.filled[:1])

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    path: Path
    rows: list[Row]

    def error(self, row: Row, problem: str, remedy: str = "") -> InputError:
        return InputError(problem, file=self.path, place=f"line {row.line}", remedy=remedy)

    def under(self, headings: Mapping[str, Sequence[str]]) -> tuple[dict[str, int], list[Row]]:
        """Find the header that has one spelling of every heading; return their columns and the rows below."""
        for index, row in enumerate(self.rows[:HEADER_SEARCH_ROWS]):
            keys = [key(cell) for cell in row.cells]
            found = {
                name: next((keys.index(key(word)) for word in spellings if key(word) in keys), -1)
                for name, spellings in headings.items()
            }
            if min(found.values()) >= 0:
                return found, [below for below in self.rows[index + 1 :] if below.text != row.text]
        wanted = ", ".join(spellings[0] for spellings in headings.values())
        raise InputError("no header was found", file=self.path, remedy=f"Name the columns {wanted}.")

    def number(self, row: Row, column: int) -> float:
        """One cell's value; NaN if it is empty or marked as missing."""
        cell = _plain(row[column])
        if cell.casefold() in _MISSING:
            return math.nan
        if _NUMERAL.fullmatch(cell):
            decimal = self._decimal_mark
            if "," in cell and decimal is None:
                remedy = "Save the file with decimal points and no thousands separators."
                raise self.error(row, f"the comma in {cell!r} could mark decimals or thousands", remedy)
            group = "." if decimal == "," else ","
            whole, _, fraction = cell.partition(decimal or ".")
            if _GROUPED[group].fullmatch(whole):
                cell = f"{whole.replace(group, '')}.{fraction}"
            try:
                if math.isfinite(value := float(cell.replace(",", "."))):
                    return value
            except ValueError:
                pass
        problem = f"column {column + 1} holds {row[column][:40]!r}, which is not a number"
        raise self.error(row, problem, "Correct it, or leave the cell empty.")

    def numbers(self, rows: Sequence[Row], columns: Sequence[int]) -> np.ndarray:
        """Rows x columns of `number`."""
        values = np.empty((len(rows), len(columns)))
        for start in range(0, len(rows), 1024):
            values[start : start + 1024] = self._block(rows[start : start + 1024], columns)
        return values

    def _block(self, rows: Sequence[Row], columns: Sequence[int]) -> np.ndarray:
        separator = rows[0].separator
        text = "\n".join(["", *(row.text for row in rows), ""])
        decimal_comma = self._decimal_mark == ","
        # NumPy's parser is ten times as fast as ours, once the cells are in the form that it reads.
        if not decimal_comma or (separator != "," and "." not in text):
            text = text.replace(",", ".") if decimal_comma else text
            for gap in (separator * 2, separator * 2, separator + "\n", "\n" + separator):
                text = text.replace(gap, f"{gap[0]}nan{gap[1]}")
            text = text.replace("NULL", "nan").replace("NAN", "nan").replace("NA", "nan")
            try:
                values = np.loadtxt(
                    io.StringIO(text),
                    delimiter=separator,
                    usecols=columns,
                    ndmin=2,
                    comments=None,
                    quotechar='"',
                )
                if len(values) == len(rows) and not np.isinf(values).any():
                    return values
            except ValueError:
                pass
        return np.array([[self.number(row, column) for column in columns] for row in rows])

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that the file's unambiguous numbers use; None if there are only ones like 1,234."""
        sample = self.rows[:: max(1, len(self.rows) // 40)]
        numerals = [cell for row in sample for cell in map(_plain, row.cells) if _NUMERAL.fullmatch(cell)]
        votes = {".": 0, ",": 0}
        for numeral in numerals:
            mark = max(".,", key=numeral.rfind)
            if numeral.count(mark) == 1 and not _GROUPED[mark].fullmatch(numeral):
                votes[mark] += 1
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
        if self.rows[0].separator == ";" and any("," in numeral for numeral in numerals):
            return ","
        return None


def _plain(cell: str) -> str:
    return _SPACED_GROUP.sub("", cell.replace("\N{MINUS SIGN}", "-").removeprefix("'"))


def read_table(path: Path | str) -> Table:
    """Read text split by commas, semicolons, tabs, bars or spaces, or a workbook's first filled sheet.

    Empty rows and `#` comments are dropped; titles and headers are left for the caller.
    """
    path = Path(path)
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "no such file"
        raise InputError(problem, file=path, remedy="Give the path of a file.")
    _check_size(path, path.stat().st_size)
    text = _sheet_as_text(path) if path.suffix.lower() in SPREADSHEETS else _decode(path)
    lines = [(number, line) for number, line in _records(text) if line.strip(' \t,;|"\xa0\x1a')]
    lines = [(number, line) for number, line in lines if not re.fullmatch(r'"?sep=.?"?\s*', line)]
    if not lines:
        raise InputError("the file is empty", file=path, remedy="Export it again.")
    separator = _separator([line for _, line in lines[-40:]])
    rows = [Row(n, " ".join(line.split()) if separator == " " else line, separator) for n, line in lines]
    try:
        rows = [row for row in rows if not _is_comment(row)]
        for row in rows:
            if len(row.text) > csv.field_size_limit() and '"' in row.text:
                _ = row.cells
    except csv.Error as error:
        raise InputError(str(error), file=path, remedy="Look for a quote that is never closed.") from None
    if not rows:
        raise InputError("the file holds only comments", file=path, remedy="Export it again.")
    return Table(path, rows)


def _is_comment(row: Row) -> bool:
    return row.text.startswith("#") and (len(row.filled) == 1 or row.text.startswith("# "))


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        problem = f"{size >> 20} MB is over the limit of {MAX_BYTES >> 20} MB for a table"
        raise InputError(problem, file=path, remedy="Split it, or export a binary format.")


def _decode(path: Path) -> str:
    readings = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=9)
    # Nearly any bytes are valid in Windows' code page, so it comes last however well it scores.
    text = str(min(readings, key=lambda reading: reading.encoding == "cp1252", default="\0"))
    if "\0" in text:
        raise InputError("this is not a text table", file=path, remedy="Save it as CSV (UTF-8) or .xlsx.")
    return text


def _records(text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, with those joined that a quoted cell runs over."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    index = 0
    while index < len(lines):
        end = index
        if lines[index].count('"') % 2 and re.search(r'(^|[,;\t|])"[^"]*$', lines[index].replace('""', "")):
            following = range(index + 1, min(index + 20, len(lines)))
            end = next((later for later in following if lines[later].count('"') % 2), index)
        yield index + 1, " ".join(lines[index : end + 1])
        index = end + 1


def _separator(lines: Sequence[str]) -> str:
    bare = [_QUOTED.sub("", line) for line in lines]
    for separator in "\t;|":
        if 2 * sum(separator in line for line in bare) > len(bare):
            return separator
    words = bare[-1].split()
    decimal_commas = len(words) > 2 and all(re.fullmatch(r"[-+]?\d+(,\d+)?", word) for word in words)
    if not decimal_commas and 2 * sum("," in line for line in bare) >= len(bare):
        return ","
    return next((separator for separator in "\t;|" if any(separator in line for line in bare)), " ")


def _sheet_as_text(path: Path) -> str:
    import openpyxl

    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t")
    cells = 0
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # the size that a sheet claims is often wrong
                for row in sheet.iter_rows(values_only=True):
                    if (cells := cells + len(row) + 1) > MAX_SPREADSHEET_CELLS:
                        raise ValueError(f"it has over {MAX_SPREADSHEET_CELLS:,} cells")
                    writer.writerow("" if cell is None else " ".join(str(cell).split()) for cell in row)
                if text.getvalue().strip():
                    break
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error type of its own
        remedy = "Open it and save it again, as .xlsx or CSV."
        raise InputError(f"the workbook cannot be read ({error})", file=path, remedy=remedy) from None
    return text.getvalue()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table whose text no spreadsheet runs as a formula. None and NaN become empty cells."""
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in (header, *rows))
    write_text(path, "\ufeff" + text.getvalue() if not text.getvalue().isascii() else text.getvalue())


def _inert(cell: Any) -> Any:
    if isinstance(cell, str):
        return (
            f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell[:1] in ("\t", "\r") else cell
        )
    return "" if cell is None or cell != cell else cell
