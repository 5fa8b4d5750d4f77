"""Usage, from Koordinator's NodeMetric and from `metrics.k8s.io`."""

import msgspec

from cotenant.model.classes import Band
from cotenant.model.quantity import CPU, MEMORY, amount, parse_resources
from cotenant.model.times import parse_duration, parse_time
from cotenant.model.usage import NodeReading, Sample, Usage
from cotenant.model.wire.common import Int32, Json, Meta, Wire, WrittenResources

_BANDS = {band.value: band for band in Band}


class _Usage(Wire):
    resources: WrittenResources = None


class _NodeUsage(Wire):
    node_usage: _Usage | None = None
    system_usage: _Usage | None = None


class _PodUsage(Wire):
    name: str = ""
    namespace: str = ""
    priority: str = ""
    pod_usage: _Usage | None = None


class _HostUsage(Wire):
    priority: str = ""
    usage: _Usage | None = None


class _Reclaimable(Wire):
    resource: _Usage | None = None


class _Status(Wire):
    update_time: str | None = None
    node_metric: _NodeUsage | None = None
    pods_metric: list[_PodUsage] | None = None
    host_application_metric: list[_HostUsage] | None = None
    prod_reclaimable_metric: _Reclaimable | None = None


class _CollectPolicy(Wire):
    aggregate_duration_seconds: Int32 | None = None


class _Spec(Wire):
    metric_collect_policy: _CollectPolicy | None = None


class NodeMetricShape(Wire):
    metadata: Meta
    spec: _Spec | None = None
    status: _Status | None = None


class _ContainerSample(Wire):
    usage: WrittenResources = None


class SampleShape(Wire):
    metadata: Meta
    timestamp: str | None = None
    window: str | None = None
    usage: WrittenResources = None
    containers: list[_ContainerSample] | None = None


_NODE_METRIC = msgspec.json.Decoder(NodeMetricShape)
_SAMPLE = msgspec.json.Decoder(SampleShape)


def decode_node_metric(raw: Json) -> NodeReading:
    metric = _NODE_METRIC.decode(raw)
    status, policy = metric.status or _Status(), metric.spec and metric.spec.metric_collect_policy
    node, reclaimable = status.node_metric, status.prod_reclaimable_metric
    return NodeReading(
        node=metric.metadata.name,
        updated=parse_time(status.update_time) if status.update_time else None,
        total=_usage(node.node_usage) if node and _is_reported(node.node_usage) else None,
        system=_usage(node.system_usage if node else None),
        pods={
            f"{pod.namespace}/{pod.name}": _usage(pod.pod_usage, pod.priority)
            for pod in status.pods_metric or ()
            if _is_reported(pod.pod_usage)
        },
        host_applications=tuple(_usage(app.usage, app.priority) for app in status.host_application_metric or ()),
        prod_reclaimable=_usage(reclaimable.resource) if reclaimable else None,
        window_seconds=(policy and policy.aggregate_duration_seconds) or 300,
    )


def decode_node_sample(raw: Json) -> Sample:
    sample = _SAMPLE.decode(raw)
    return _sample(sample.metadata.name, sample, [sample.usage] if sample.usage else [])


def decode_pod_sample(raw: Json) -> Sample:
    sample = _SAMPLE.decode(raw)
    return _sample(sample.metadata.key, sample, [container.usage for container in sample.containers or ()])


def _sample(key: str, sample: SampleShape, parts: list[WrittenResources]) -> Sample:
    usages = [_usage(_Usage(part)) for part in parts]
    return Sample(
        key,
        Usage(sum(usage.cpu for usage in usages), sum(usage.memory for usage in usages)),
        parse_time(sample.timestamp) if sample.timestamp and parts else None,
        parse_duration(sample.window) if sample.window else 0.0,
    )


def _is_reported(written: _Usage | None) -> bool:
    """An agent that has no figures yet writes an empty map, which must not count as idle."""
    return bool(written and written.resources)


def _usage(written: _Usage | None, priority: str = "") -> Usage:
    resources = (written and written.resources) or {}
    cpu, memory = amount(CPU, resources.pop(CPU, 0)), amount(MEMORY, resources.pop(MEMORY, 0))
    return Usage(cpu, memory, parse_resources(resources) if resources else None, _BANDS.get(priority))
