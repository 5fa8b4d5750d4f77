"""The result of `explain` as JSON."""

from typing import Any

from cotenant.policy.explain import Explanation


def explanation_json(explanation: Explanation) -> dict[str, Any]:
    settings = {
        outcome: [{"path": path, "value": value, "source": source} for path, value, source in outcome.rows]
        for outcome in {node.outcome for node in explanation.nodes}
    }
    nodes = {
        node.name: {
            "nodeSLO": node.outcome.slo.written.node_slo,
            "adminQoS": node.outcome.assignment.key if node.outcome.assignment else None,
            "lending": {resource: amount.value for resource, amount in node.lending.items()},
            "settings": settings[node.outcome],
        }
        for node in explanation.nodes
    }
    return {"nodes": nodes, "invalid": explanation.resolution.catalog.invalid}
