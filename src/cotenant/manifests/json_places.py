"""Find a field in JSON text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from cotenant.model.findings import FieldPath

_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder(strict=False, parse_int=float)


@dataclass(frozen=True)
class JsonOrigin:
    """A JSON string cannot span lines, so a path that runs on into one ends at its key."""

    file: str
    first_line: int
    text: str

    def line_of(self, path: FieldPath, offset: int | None = None) -> int:
        return self.first_line + self.text.count("\n", 0, find_in_json(self.text, path))


def find_in_json(text: str, path: FieldPath, *, fold_case: bool = False) -> int:
    """The index at which a field, or its nearest written ancestor, begins. Of repeated keys the last counts."""
    start = _skip_gap(text, 0)
    found, values = start, [start]
    for step in path:
        wanted = step.casefold() if fold_case and isinstance(step, str) else step
        # Go combines the objects of a repeated key, so the next step may be in any of them.
        matches = [
            (begins, value)
            for parent in values
            for name, begins, value in _members(text, parent)
            if (name.casefold() if fold_case and isinstance(name, str) else name) == wanted
        ]
        if not matches:
            break
        found, values = matches[-1][0], [value for _, value in matches]
    return found


@lru_cache(maxsize=16)  # findings come in runs, with the same ancestors
def _members(text: str, start: int) -> list[tuple[str | int, int, int]]:
    return list(_scan_members(text, start))


def _scan_members(text: str, start: int) -> Iterator[tuple[str | int, int, int]]:
    """Each member's name or index, where it begins and where its value does, up to any syntax error."""
    opener = text[start : start + 1]
    if opener not in ("{", "["):
        return
    position, index = start + 1, 0
    try:
        while True:
            begins = value = _skip_gap(text, position)
            name = index
            if opener == "{":
                name, position = _DECODER.raw_decode(text, begins)
                value = _skip_gap(text, position)
            elif text[begins : begins + 1] == "]":
                return
            yield name, begins, value
            position, index = _DECODER.raw_decode(text, value)[1], index + 1
    except (ValueError, RecursionError):
        return


def _skip_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position
