"""Collects what is wrong with a user's files, each fault with its file and row, and notes on how they were read."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from agora_ray.errors import AgoraError

_MAX_PER_FILE = 20  # Further faults are counted, but not listed.


class Fault(NamedTuple):
    file: Path
    row: int | None  # As a spreadsheet numbers them.
    cause: str

    def __str__(self) -> str:
        return f"{self.file}{'' if self.row is None else f', row {self.row}'}: {self.cause}"


class Faults:
    def __init__(self) -> None:
        self.listed: list[Fault] = []
        self.count = 0
        self._causes = defaultdict[Path, set[str]](set)
        self._noted = defaultdict[str, dict[Path, None]](dict)

    def add(self, file: Path, row: int | None, cause: str) -> None:
        """Of the rows of a file that have the same cause, only the first is listed."""
        self.count += 1
        causes = self._causes[file]
        if cause not in causes and len(causes) < _MAX_PER_FILE:
            causes.add(cause)
            self.listed.append(Fault(file, row, cause))

    def note(self, file: Path, text: str) -> None:
        self._noted[text][file] = None

    def notes(self) -> Iterator[str]:
        """One for all of the files that have the same."""
        for text, (file, *others) in self._noted.items():
            yield f"{file} and {len(others)} more: {text}" if others else f"{file}: {text}"

    @contextmanager
    def at(self, file: Path, row: int | None = None) -> Iterator[None]:
        """An error ends the block, and becomes a fault."""
        try:
            yield
        except (AgoraError, OSError) as error:
            self.add(file, row, getattr(error, "strerror", None) or str(error))

    def raise_first(self) -> None:
        if self.listed:
            more = f" ({self.count} faults in all: `agora captures check` lists them)" if self.count > 1 else ""
            raise AgoraError(f"{self.listed[0]}{more}")
