"""Collect objects of any kind into a Cluster."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from cotenant.model import kinds, names
from cotenant.model.cluster import Cluster
from cotenant.model.findings import Manifest
from cotenant.model.usage import Sample, readings_from_samples
from cotenant.model.wire.common import Json, Meta, Wire
from cotenant.model.wire.nodes import decode_node
from cotenant.model.wire.pods import decode_pod
from cotenant.model.wire.readings import decode_node_metric, decode_node_sample, decode_pod_sample
from cotenant.model.wire.storage import decode_claim, decode_volume
from cotenant.model.wire.workloads import decode_budget, decode_workload

_POLICY_KINDS = {
    kinds.KCC.name,
    kinds.ADMIN_QOS.name,
    kinds.COLOCATION_PROFILE.name,
    "EvictionConfiguration",  # removed upstream, and kept so that `check` can say so
    "DeschedulerConfiguration",
    "LowNodeLoadArgs",
}


class _Named(Wire):
    metadata: Meta
    value: int = 0


def is_policy(manifest: Manifest) -> bool:
    """Whether an object is configuration of either dialect, which is kept whole."""
    if manifest.kind != kinds.CONFIG_MAP.name:
        return manifest.kind in _POLICY_KINDS
    data = manifest.body.get("data")
    texts = data.values() if isinstance(data, Mapping) else ()
    return manifest.name == names.SLO_CONFIG_NAME or any("DeschedulerConfiguration" in str(text) for text in texts)


class ClusterBuilder:
    """A later object replaces an earlier one of the same kind and name."""

    def __init__(self) -> None:
        self._cluster = Cluster()
        self._configs: dict[tuple[str, str], Manifest] = {}
        self._node_samples: dict[str, Sample] = {}
        self._pod_samples: dict[str, Sample] = {}

    def add_policy(self, manifest: Manifest) -> None:
        self._configs[manifest.kind, manifest.key] = manifest

    def add(self, kind: str, raw: Json) -> None:
        """Add one object that is not policy. Kinds that no decision reads are passed over."""
        cluster = self._cluster
        match kind:
            case "Pod":
                pod = decode_pod(raw)
                cluster.pods[pod.key] = pod
            case "Node":
                node = decode_node(raw)
                cluster.nodes[node.name] = node
            case "NodeMetric":
                reading = decode_node_metric(raw)
                cluster.readings[reading.node] = reading
            case "NodeMetrics":
                sample = decode_node_sample(raw)
                self._node_samples[sample.key] = sample
            case "PodMetrics":
                sample = decode_pod_sample(raw)
                self._pod_samples[sample.key] = sample
            case "Deployment" | "ReplicaSet" | "StatefulSet" | "ReplicationController" | "Job":
                workload = decode_workload(kind, raw)
                cluster.workloads[workload.key] = workload
            case "PodDisruptionBudget":
                budget = decode_budget(raw)
                cluster.budgets[budget.key] = budget
            case "PersistentVolumeClaim":
                claim = decode_claim(raw)
                cluster.claims[claim.key] = claim
            case "PersistentVolume":
                volume = decode_volume(raw)
                cluster.volumes[volume.name] = volume
            case "Namespace":
                meta = msgspec.json.decode(raw, type=_Named).metadata
                cluster.namespaces[meta.name] = {"kubernetes.io/metadata.name": meta.name} | (meta.labels or {})
            case "PriorityClass":
                named = msgspec.json.decode(raw, type=_Named)
                cluster.priority_classes[named.metadata.name] = named.value

    def build(self) -> Cluster:
        cluster = self._cluster
        cluster.configs = list(self._configs.values())
        if self._node_samples:
            sampled = readings_from_samples(self._node_samples.values(), self._pod_samples, cluster.pods.values())
            reported = {node: reading for node, reading in cluster.readings.items() if reading.total is not None}
            cluster.readings |= sampled | reported
        return cluster


def cluster_from_objects(objects: Iterable[Mapping[str, Any]]) -> Cluster:
    builder = ClusterBuilder()
    for body in objects:
        manifest = Manifest(body)
        if is_policy(manifest):
            builder.add_policy(manifest)
        else:
            builder.add(manifest.kind, msgspec.json.encode(body))
    return builder.build()
