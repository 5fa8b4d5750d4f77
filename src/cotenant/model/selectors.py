"""Label selectors, from the structured form and from kubectl's string form."""

import re
from collections.abc import Mapping
from string import whitespace
from typing import Any

from msgspec import Struct

from cotenant.model.errors import BadValueError, quoted

Labels = Mapping[str, str]

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}")
_VALUE = re.compile(rf"(?:{_NAME})?")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")

_WORD = r"[^\s=!<>(),]"
_TERM = re.compile(
    rf"\s*+(?:!\s*+(?P<absent>{_WORD}++)|(?P<key>{_WORD}++)\s*+"
    rf"(?:(?P<sign>==|!=|=|>|<)\s*+(?P<value>{_WORD}*+)|(?P<verb>in|notin)\s*+\((?P<values>[^()]*+)\))?)"
    r"\s*+(?:(?P<comma>,)|\Z)",
    re.ASCII,
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


class Requirement(Struct, frozen=True):
    """One term. The operator is In, NotIn, Exists, DoesNotExist, Gt or Lt; any other matches nothing."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value and len(self.values) == 1 and _is_integer(value) and _is_integer(self.values[0]):
                gap = int(value) - int(self.values[0])
                return gap > 0 if self.operator == "Gt" else gap < 0
        return False

    def __str__(self) -> str:
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}.get(self.operator)
        if sign and len(self.values) == 1:
            return f"{self.key}{sign}{self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


class Selector(Struct, frozen=True):
    """Matches when every requirement does, so an empty one matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


def equalities(labels: Labels) -> tuple[Requirement, ...]:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def from_label_selector(written: Mapping[str, Any]) -> Selector:
    """Read a well-typed `{matchLabels, matchExpressions}`, refusing what Kubernetes refuses."""
    requirements = list(equalities(written.get("matchLabels") or {}))
    for term in written.get("matchExpressions") or ():
        operator = term.get("operator")
        if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            raise BadValueError(f"{quoted(operator)} is not an operator; use In, NotIn, Exists or DoesNotExist")
        requirements.append(Requirement(term.get("key") or "", operator, tuple(term.get("values") or ())))
    return Selector(tuple(map(_validated, requirements)))


def parse_selector(text: str) -> Selector:
    """Read kubectl's syntax, such as `pool in (a,b),!gpu`."""
    requirements, position, more = [], 0, bool(text.strip(whitespace))
    while more:
        term = _TERM.match(text, position)
        if term is None:
            raise BadValueError(
                f"{quoted(text)} is not a selector (at character {position + 1}); write one like pool=web,zone in (a,b)"
            )
        requirements.append(_validated(_requirement(term)))
        position, more = term.end(), bool(term["comma"])
    return Selector(tuple(requirements))


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    if term["sign"]:
        return Requirement(term["key"], _OPERATORS[term["sign"]], (term["value"],))
    if term["verb"]:
        return Requirement(
            term["key"], _OPERATORS[term["verb"]], tuple(v.strip(whitespace) for v in term["values"].split(","))
        )
    return Requirement(term["key"], "Exists")


def _validated(requirement: Requirement) -> Requirement:
    key, operator, values = requirement.key, requirement.operator, requirement.values
    if not _KEY.fullmatch(key):
        raise BadValueError(f"{quoted(key)} is not a valid label key")
    if operator in ("In", "NotIn") and not values:
        raise BadValueError(f"{operator} on {key} needs at least one value")
    if operator in ("Exists", "DoesNotExist") and values:
        raise BadValueError(f"{operator} on {key} takes no values")
    if operator in ("Gt", "Lt") and not _is_integer(values[0]):
        raise BadValueError(f"{key} is compared with {quoted(values[0])}, which is not an integer")
    for value in values:
        if not _VALUE.fullmatch(value):
            raise BadValueError(f"{quoted(value)} is not a valid label value")
    return requirement


def _is_integer(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text)) and -(2**63) <= int(text) < 2**63
