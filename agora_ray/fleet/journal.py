"""Records that outlive a matchmaker, as a log of changes in a store. docs/formats.md describes it."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from agora_ray.errors import AgoraError
from agora_ray.fleet.store import Store

FORMAT = 1
FOLDER = "journal"
LONGEST = 64  # Entries, after which all the records are written anew.


class _Entry(NamedTuple):
    term: int  # Each writer takes the next one.
    number: int
    whole: bool

    def __str__(self) -> str:
        return f"{self.term:08d}-{self.number:012d}-{'whole' if self.whole else 'changes'}.json"


class Journal:
    """Opening one takes it over: whatever an earlier writer still adds is never read. Every call blocks."""

    def __init__(self, store: Store) -> None:
        self._store, self._number, self._since_whole = store, 0, LONGEST
        for attempt in reversed(range(3)):
            try:
                self._term, self.records = self._read()
                break
            except FileNotFoundError:  # The earlier writer has just tidied up.
                if not attempt:
                    raise

    def write(self, changes: Mapping[str, Any]) -> None:
        """None removes a record. After a failure, the next write makes up for it."""
        _apply(self.records, changes)
        entry = _Entry(self._term, self._number, self._since_whole >= LONGEST)
        written, self._since_whole, self._number = self._since_whole, LONGEST, self._number + 1
        content = {"format": FORMAT, "records": self.records if entry.whole else changes}
        self._store.write(f"{FOLDER}/{entry}", json.dumps(content, separators=(",", ":")).encode())
        if entry.whole:
            self._store.delete(FOLDER, [str(old) for old in self._entries() if old < entry])
        self._since_whole = 1 if entry.whole else written + 1

    def superseded(self) -> bool:
        return any(entry.term > self._term for entry in self._entries())

    def _entries(self) -> list[_Entry]:
        found = (re.fullmatch(r"(\d{8})-(\d{12})-(whole|changes)\.json", name) for name in self._store.names(FOLDER))
        return [_Entry(int(match[1]), int(match[2]), match[3] == "whole") for match in found if match]

    def _read(self) -> tuple[int, dict[str, Any]]:
        entries, records = self._entries(), dict[str, Any]()
        if not entries:
            return 0, records
        first = max((entry for entry in entries if entry.whole), default=entries[0]._replace(number=-1))
        for number, entry in enumerate([entry for entry in entries if entry >= first], first.number):
            if entry[:2] != (first.term, number):
                raise AgoraError(f"the store lacks the entry before {FOLDER}/{entry}: restore it, or use a new store")
            _apply(records, self._parse(entry))
        return first.term + 1, records

    def _parse(self, entry: _Entry) -> dict[str, Any]:
        try:
            content = json.loads(self._store.read(f"{FOLDER}/{entry}"))
            if content["format"] != FORMAT:
                found = content["format"]
                raise AgoraError(f"the store has format {found!r}, and this version of agora-ray reads format {FORMAT}")
            return dict(content["records"])
        except (ValueError, KeyError, TypeError, RecursionError):
            cure = "delete it and those after it to go back to the moment before, or use a new store"
            raise AgoraError(f"in the store, {FOLDER}/{entry} is damaged: {cure}") from None


def _apply(records: dict[str, Any], changes: Mapping[str, Any]) -> None:
    for key, record in changes.items():
        if record is None:
            records.pop(key, None)
        else:
            records[key] = record
