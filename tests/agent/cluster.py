"""Policy for the agent, written directly or for the manager to deliver, and what the agent says in return."""

import json

import msgspec

from cotenant.model import names
from cotenant.model.node_policy.spec import NodePolicySpec
from tests.bed.objects import config_map, manifest
from tests.bed.waiting import eventually


def deliver(api, settings, node="n1", **spec):
    """Returns the policy's generation."""
    written = json.loads(msgspec.json.encode(NodePolicySpec(settings=settings, **spec)))
    body = manifest("cotenant.dev/v1alpha1", "NodePolicy", node, spec=_without_nulls(written))
    return api.apply(body)["metadata"]["generation"]


def apply_policy(api, settings, node="n1", **spec):
    """Deliver, and wait for the agent's word. Returns the features' statuses by name."""
    generation = deliver(api, settings, node, **spec)
    eventually(lambda: status(api, node)["appliedGeneration"] == generation, "the policy to be applied")
    return features(api, node)


def status(api, node="n1"):
    return api.get("NodePolicy", node)["status"]


def features(api, node="n1"):
    return {each["name"]: each for each in status(api, node)["features"]}


def slo_config(colocation, **strategies):
    """Each keyword is the cluster strategy of the section that it names."""
    data = {f"{key.replace('_', '-')}-config": {"clusterStrategy": value} for key, value in strategies.items()}
    return config_map(names.SLO_CONFIG_NAME, data | {"colocation-config": colocation}, names.SLO_CONFIG_NAMESPACE)


def create_node_metric(api, node="n1"):
    api.apply(manifest("slo.koordinator.sh/v1alpha1", "NodeMetric", node, spec={}))


def events(api, reason):
    """Messages by pod name."""
    return {each["involvedObject"]["name"]: each["message"] for each in api.list("Event") if each["reason"] == reason}


def _without_nulls(value):
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value
