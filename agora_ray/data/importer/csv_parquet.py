"""Reads tables from CSV files, as programs and spreadsheets write them, and from Parquet files."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path

from agora_ray.data.importer.faults import Faults
from agora_ray.errors import AgoraError

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
MAX_BYTES, MAX_ROWS, MAX_COLUMNS = 256 << 20, 2_000_000, 256
_DELIMITERS = ",;\t|"
_MAX_PREAMBLE = 20  # Rows of titles and notes that may come before the header.
_BLANK = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_TRUE = {"1", "true", "yes", "y", "x", "wahr", "vrai"}
_FALSE = {"0", "false", "no", "n", "falsch", "faux", *_BLANK}
# A number whose "." or "," can only be a decimal mark. In 1,234 it could also group thousands.
_DECIMAL = re.compile(r"[-+\N{MINUS SIGN}]?(?!(?!0)\d{1,3}[.,]\d{3}$)\d*([.,])\d+(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2}([.,'\s]\d{3})+([.,]\d+)?")
_INTEGRAL_FLOAT = re.compile(r"(\d+)[.,]0+")
_SYNONYMS = {"hp": "health", "hitpoints": "health"}

Row = tuple[int, list[str]]  # Its number and its cells.


def column_name(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", text.strip().lower())


def squashed(text: str) -> str:
    return column_name(text).replace("_", "")


def _known_names(titles: Sequence[str], known: Collection[str]) -> list[str]:
    """A title such as `moveX` or `hp` stands for a known column, unless the table has that one too."""
    names = list(map(column_name, titles))
    lacking = {squashed(name): name for name in known if name not in names}
    return [
        name if name in known else lacking.pop(_SYNONYMS.get(squashed(name), squashed(name)), name) for name in names
    ]


def _parse_label(text: str) -> str:
    """An id or a name. A spreadsheet may have written the id 7 as 7.0."""
    return whole[1] if (whole := _INTEGRAL_FLOAT.fullmatch(text)) else text


class Table:
    """Cells are text, without the spaces around them. A cell that cannot be read becomes a fault, and None."""

    def __init__(self, path: Path, required: Collection[str], faults: Faults, optional: Collection[str] = ()) -> None:
        self._path, self._faults = path, faults
        self.rows: list[int] = []  # The number of each row in the file.
        rows = _read_parquet(path) if path.suffix.lower() == ".parquet" else _read_csv(path, required)
        titles = next(rows)[1]
        self._known = {*required, *optional}
        names = _known_names(titles, self._known)
        if missing := [name for name in required if name not in names]:
            header = ", ".join(repr(title[:30]) for title in titles[:12])
            raise AgoraError(f"it lacks the column {missing[0]!r}: its header has {header}")
        if repeated := [name for name in names if name and names.count(name) > 1]:
            raise AgoraError(f"it has two columns called {repeated[0]!r}")
        self.titles = {name: title for name, title in zip(names, titles, strict=True) if name}
        self._columns: dict[str, list[str]] = {name: [] for name in self.titles}
        interned: dict[str, str] = {}  # Most cells repeat, so this saves memory.
        for row, cells in rows:
            if not any(cells) or cells == titles:
                continue
            if any(cells[len(titles) :]):
                hint = "is a number written with a decimal comma?"
                faults.add(path, row, f"it has more cells than the header's {len(titles)}: {hint}")
                continue
            self.rows.append(row)
            for name, cell in zip_longest(names, cells, fillvalue=""):
                if name:
                    self._columns[name].append(interned.setdefault(cell, cell))

    def note_other_columns(self, cure: str = "") -> None:
        """Names those that are ignored, or read under another name."""
        for name, title in self.titles.items():
            if name != column_name(title):
                self._faults.note(self._path, f"the column {title!r} is read as {name!r}")
        if others := [repr(title) for name, title in self.titles.items() if name not in self._known]:
            subject = f"the columns {', '.join(others)} are" if others[1:] else f"the column {others[0]} is"
            self._faults.note(self._path, f"{subject} ignored" + (f": {cure}" if cure else ""))

    def labels(self, name: str, required: bool = False) -> list[str]:
        """An empty cell, or a missing column, gives an empty string."""
        cells = self._columns.get(name, [""] * len(self.rows))
        for row, cell in zip(self.rows, cells, strict=True):
            if required and not cell:
                self._faults.add(self._path, row, f"{name} is empty")
        return list(map(_parse_label, cells))

    def numbers(self, name: str, required: bool = False, whole: bool = False) -> list[float | None]:
        values: list[float | None] = []
        mark = self._decimal_marks.get(name) or ("," if "," in self._decimal_marks.values() else ".")
        for row, cell in zip(self.rows, self._columns.get(name, [""] * len(self.rows)), strict=True):
            try:
                values.append(None if cell.lower() in _BLANK and not required else _parse_number(cell, mark, whole))
            except ValueError as error:
                self._faults.add(self._path, row, f"{name} is {cell[:40]!r}, {error}" if cell else f"{name} is empty")
                values.append(None)
        return values

    def attribute(self, name: str) -> list[float | None]:
        """Numbers, or true and false as 1 and 0."""
        if {cell.lower() for cell in self._columns[name]} <= {"true", "false", ""}:
            return [float(cell.lower() == "true") if cell else None for cell in self._columns[name]]
        return self.numbers(name)

    def flags(self, name: str) -> list[bool | None]:
        values = list(map(parse_flag, self._columns[name]))
        for row, cell, value in zip(self.rows, self._columns[name], values, strict=True):
            if value is None:
                self._faults.add(self._path, row, f"{name} is {cell[:40]!r}, which is not 0, 1, true or false")
        return values

    @cached_property
    def _decimal_marks(self) -> dict[str, str]:
        """The decimal mark of each column that shows one."""
        found = {name: next(filter(None, map(_DECIMAL.fullmatch, each)), None) for name, each in self._columns.items()}
        return {name: match[1] for name, match in found.items() if match}


def _parse_number(cell: str, mark: str, whole: bool) -> float:
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if _GROUPED.fullmatch(cell) and (math.isnan(value) or mark not in cell):
        raise ValueError("and its mark could be for decimals or for thousands: save numbers without grouping")
    if not abs(value) < 1e15 or (whole and value % 1):
        raise ValueError(f"which is not a {'whole ' * whole}number")
    return value


def parse_flag(cell: str) -> bool | None:
    word = _parse_label(cell.lower())
    return True if word in _TRUE else False if word in _FALSE else None


def read_grid(path: Path) -> list[Row]:
    """The numbered rows of a CSV file with no header."""
    if path.suffix.lower() == ".parquet":
        raise AgoraError("a map is a grid with no header, which Parquet cannot hold: write tiles.csv")
    text = read_text(path)
    rows = [(row, cells) for row, cells in _csv_rows(text, max(_DELIMITERS, key=text.count)) if any(cells)]
    if not rows:
        raise AgoraError("it is empty")
    width = max(place + 1 for _, cells in rows for place, cell in enumerate(cells) if cell)
    return [(row, list(map(_parse_label, cells[:width]))) for row, cells in rows]


def read_text(path: Path) -> str:
    _check_size(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise AgoraError("it is not UTF-8 text: in a spreadsheet, save it as CSV UTF-8")
    if text.count("\n") > MAX_ROWS + 1:
        raise AgoraError(f"it has more than {MAX_ROWS:,} rows: split the run")
    return text


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise AgoraError(f"it is larger than {MAX_BYTES >> 20} MiB: split the run")


def _csv_rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row, cells in enumerate(reader, 1):
            if any(cells[MAX_COLUMNS:]):
                raise AgoraError(f"row {row} has more than {MAX_COLUMNS} cells")
            yield row, [cell.strip() for cell in cells[:MAX_COLUMNS]]
    except csv.Error as error:
        raise AgoraError(f"line {reader.line_num} is not CSV ({error})") from error


def _read_csv(path: Path, required: Collection[str]) -> Iterator[Row]:
    """From the header on. The header and the delimiter are those that give the most of the required names."""
    text = read_text(path)
    found = [
        (len(set(map(squashed, cells)) & set(map(squashed, required))), -row, len(cells), delimiter)
        for delimiter in _DELIMITERS
        for row, cells in islice(_csv_rows(text[: 1 << 16], delimiter), _MAX_PREAMBLE)
        if any(cells)
    ]
    if not found:
        raise AgoraError("it is empty")
    _, minus_row, _, delimiter = max(found)
    return islice(_csv_rows(text, delimiter), -minus_row - 1, None)


def _read_parquet(path: Path) -> Iterator[Row]:
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise AgoraError("reading Parquet needs pyarrow: pip install 'agora-ray[parquet]'") from None
    _check_size(path)
    try:
        with ParquetFile(path) as file:
            if file.metadata.num_rows > MAX_ROWS or file.metadata.num_columns > MAX_COLUMNS:
                raise AgoraError(f"it has more than {MAX_ROWS:,} rows or {MAX_COLUMNS} columns: split the run")
            yield 0, file.schema_arrow.names
            columns = ([column.to_pylist() for column in batch.columns] for batch in file.iter_batches(4096))
            for row, cells in enumerate((cells for each in columns for cells in zip(*each, strict=True)), 1):
                yield row, ["" if cell is None or cell != cell else str(cell).strip() for cell in cells]  # NaN too.
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise AgoraError(f"it is not Parquet ({error})") from error
