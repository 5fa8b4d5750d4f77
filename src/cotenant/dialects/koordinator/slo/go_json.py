"""JSON as Go's encoding/json reads it into Koordinator's types."""

import json
import re
from dataclasses import dataclass
from typing import Any

from cotenant.model.settings import Group
from cotenant.model.settings_reader import Pairs, Problem, read_settings

Document = dict[str, Any]

MAX_TEXT_LENGTH = 1 << 20  # what a ConfigMap can hold
_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|-?Infinity)')


@dataclass(frozen=True)
class Reading:
    document: Document | None  # None for `null` and for text that is not a JSON object
    problems: tuple[Problem, ...] = ()
    offset: int | None = None  # of a syntax error

    @property
    def parses(self) -> bool:
        return not any(problem.kind == "type" for problem in self.problems)


def read_json(text: str, shape: Group) -> Reading:
    if len(text) > MAX_TEXT_LENGTH:
        return _unreadable(f"the text has {len(text)} characters, past the limit of {MAX_TEXT_LENGTH}")

    def refuse_constant(name: str) -> None:
        start = next(match.start() for match in _CONSTANT.finditer(text) if match[1])
        raise json.JSONDecodeError(f"{name} is not a number", text, start)

    try:
        written = json.loads(text, object_pairs_hook=Pairs, parse_constant=refuse_constant)
        document, problems = read_settings(written, shape, fold_case=True)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno} of its text"
        return _unreadable(f"not valid JSON: {_cause(error)} ({place})", error.pos)
    except RecursionError:
        return _unreadable("the JSON is nested too deeply")
    except ValueError:
        return _unreadable("the JSON holds a number with thousands of digits")
    return Reading(document, tuple(problems))


def _unreadable(message: str, offset: int | None = None) -> Reading:
    return Reading(None, (Problem("type", (), message),), offset)


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if before.endswith(",") and after.startswith(("}", "]")):
        return f"remove the comma before {after[0]}"
    if not before:
        return "it must be one object, starting with {"
    if error.msg == "Extra data":
        return "there is more text after the end of the object"
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at")
