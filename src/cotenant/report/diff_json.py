"""The result of `diff` as JSON. Nothing is cut. CPU is in millicores and memory in bytes."""

from collections.abc import Sequence
from typing import Any

from msgspec import to_builtins

from cotenant.model.findings import Finding
from cotenant.policy.difference import Difference
from cotenant.report.findings import findings_json


def difference_json(difference: Difference, findings: Sequence[Finding], notes: Sequence[str]) -> dict[str, Any]:
    body = {
        "objects": difference.objects,
        "nodeCount": difference.node_count,
        "changes": [{"nodes": group.nodes, "settings": group.settings} for group in difference.groups],
        "heldBack": [{"nodes": nodes, "reason": reason} for reason, nodes in difference.held_back.items()],
        "lendable": difference.lendable,
        "lendableByNode": difference.lendable_by_node,
        "batchCPUCaps": difference.caps,
        "affectedPods": difference.affected,
        "relievedPods": difference.relieved,
        "unmeasuredNodes": difference.unmeasured,
        "notJudged": difference.not_judged,
        "notes": notes,
    }
    return {**findings_json(findings, allowed=True), **to_builtins(body)}
