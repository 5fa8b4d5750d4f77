"""A spec that a node should have, and how to tell whether a stored one says the same."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from cotenant.model.findings import FieldPath, format_path


@dataclass(frozen=True)
class Document:
    """Many nodes share one. The digest is stamped on each object that is given it."""

    digest: str
    spec: Any = field(compare=False)
    assignment: str = field(default="", compare=False)  # for a NodePolicy: the stored form of its Katalyst config

    def lost_in(self, stored: Any) -> list[str]:
        """The paths whose values the stored spec lacks. It may have more, since a CRD can add defaults."""
        return [] if stored == self.spec else [format_path(path) for path in _lost(self.spec, stored, ("spec",))]


def document(spec: object, assignment: str = "") -> Document:
    present = {key: value for key, value in msgspec.to_builtins(spec).items() if value is not None}
    encoded = msgspec.json.encode(present, order="sorted")
    digest = hashlib.sha256(encoded + assignment.encode()).hexdigest()[:16]
    return Document(digest, msgspec.json.decode(encoded), assignment)


def _lost(wanted: Any, stored: Any, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(wanted, dict) and isinstance(stored, dict):
        for key, value in wanted.items():
            yield from _lost(value, stored.get(key), (*path, key))
    elif isinstance(wanted, list) and isinstance(stored, list) and len(wanted) == len(stored):
        for position, (value, other) in enumerate(zip(wanted, stored, strict=True)):
            yield from _lost(value, other, (*path, position))
    elif wanted != stored and not (stored is None and wanted in ({}, [])):
        yield path
