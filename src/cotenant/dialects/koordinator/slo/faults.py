"""What a rule has to say, before it is tied to an object and a line."""

from itertools import islice

from msgspec import Struct

from cotenant.model.findings import FieldPath, Severity
from cotenant.model.fleet import Fleet, NodeSet

_NAMES_SHOWN = 5


class Fault(Struct, frozen=True):
    rule: str
    path: FieldPath  # from the top of the ConfigMap
    message: str
    severity: Severity = "error"
    offset: int | None = None


def caution(rule: str, path: FieldPath, message: str) -> Fault:
    return Fault(rule, path, message, "warning")


def named(fleet: Fleet, nodes: NodeSet) -> str:
    """A few nodes for a message. A sample node, which has no name, is described by its labels."""
    shown = list(islice(fleet.members(nodes), _NAMES_SHOWN))
    if not shown[0].name:
        labels = ",".join(f"{key}={value}" for key, value in shown[0].labels.items())
        return f"a node labelled {labels}" if labels else "a node without labels"
    more = nodes.bit_count() - len(shown)
    names = ", ".join(node.name for node in shown)
    return f"node{'s' * (len(shown) > 1)} {names}" + f" and {more} more" * bool(more)


def affecting(fleet: Fleet, nodes: NodeSet) -> str:
    """A suffix for a message; empty when no known node is affected."""
    return f" (affects {named(fleet, nodes)})" if nodes else ""
