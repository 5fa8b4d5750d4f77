"""Policy objects as they were written, and what a check has to say about them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from msgspec import Struct

FieldPath = tuple[str | int, ...]
Severity = Literal["error", "warning"]


class Finding(Struct, frozen=True):
    severity: Severity
    rule: str
    message: str
    object: str
    path: str
    file: str | None = None
    line: int | None = None


class Origin(Protocol):
    """Where in a file an object was written."""

    @property
    def file(self) -> str: ...

    def line_of(self, path: FieldPath, offset: int | None = None) -> int:
        """The line of a field, or of its nearest written ancestor.

        A path may run on into the JSON or YAML that a string holds, as in a ConfigMap.
        `offset` picks one character of the string at `path`, for a syntax error in it.
        """
        ...


@dataclass(frozen=True)
class Manifest:
    """One whole object, from a file (with its origin) or from the API server."""

    body: Mapping[str, Any]
    origin: Origin | None = None

    @property
    def kind(self) -> str:
        return str(self.body.get("kind", ""))

    @property
    def metadata(self) -> Mapping[str, Any]:
        metadata = self.body.get("metadata")
        return metadata if isinstance(metadata, Mapping) else {}

    @property
    def name(self) -> str:
        return str(self.metadata.get("name") or "")

    @property
    def namespace(self) -> str:
        return str(self.metadata.get("namespace") or "")

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def error(self, rule: str, path: FieldPath, message: str, offset: int | None = None) -> Finding:
        return self.finding("error", rule, path, message, offset)

    def warning(self, rule: str, path: FieldPath, message: str, offset: int | None = None) -> Finding:
        return self.finding("warning", rule, path, message, offset)

    def finding(
        self, severity: Severity, rule: str, path: FieldPath, message: str, offset: int | None = None
    ) -> Finding:
        file, line = (self.origin.file, self.origin.line_of(path, offset)) if self.origin else (None, None)
        return Finding(severity, rule, message, f"{self.kind} {self.key}".strip(), format_path(path), file, line)


def format_path(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def listed(names: Iterable[str], most: int = 5) -> str:
    """A few names for a message, and how many more there are."""
    everyone = list(names)
    shown = ", ".join(everyone[:most])
    return shown if len(everyone) <= most else f"{shown} and {len(everyone) - most} more"
