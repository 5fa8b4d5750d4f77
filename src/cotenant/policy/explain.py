"""What each node would get and what it could lend, for `explain` and the reports built on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from cotenant.lending.amount import Amount
from cotenant.lending.lendable import lendable
from cotenant.model.cluster import Cluster
from cotenant.model.findings import Manifest
from cotenant.model.fleet import Fleet
from cotenant.policy.resolve import Outcome, Resolution, resolve_policy


@dataclass(frozen=True)
class NodeExplanation:
    name: str
    outcome: Outcome
    lending: dict[str, Amount]


@dataclass(frozen=True)
class Explanation:
    nodes: list[NodeExplanation]  # by name
    resolution: Resolution

    def groups(self) -> list[list[NodeExplanation]]:
        """Nodes with the same policy from the same sources, the largest group first."""
        groups: dict[Outcome, list[NodeExplanation]] = {}
        for node in self.nodes:
            groups.setdefault(node.outcome, []).append(node)
        return sorted(groups.values(), key=len, reverse=True)


def explain(
    cluster: Cluster, now: float, only: Sequence[str] = (), previous: Sequence[Manifest] = (), *, live: bool = False
) -> Explanation:
    """`previous` is applied first, so that nodes have something to keep. All nodes count towards a canary."""
    fleet = Fleet(cluster.nodes.values())
    memory = resolve_policy(previous, fleet, now, live=live).memory if previous else None
    resolution = resolve_policy(cluster.configs, fleet, now, memory, live=live)
    pods = cluster.pods_by_node()
    nodes = []
    for name in sorted(set(only or cluster.nodes)):
        outcome = resolution.nodes[name]
        policy = outcome.spec.settings.lending
        amounts = lendable(policy, cluster.nodes[name], pods.get(name, ()), cluster.readings.get(name), now)
        nodes.append(NodeExplanation(name, outcome, amounts))
    return Explanation(nodes, resolution)
