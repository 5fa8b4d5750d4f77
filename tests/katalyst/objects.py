"""Katalyst objects that state only what a test is about."""

from cotenant.dialects.katalyst.configs import read_configs
from cotenant.model import kinds
from cotenant.model.findings import Manifest
from cotenant.model.node import Node
from cotenant.model.times import format_time

NOW = 1_800_000_000.0
LENDS = {"reclaimedResourceConfig": {"enableReclaim": True}}
DRAINS = {"reclaimedResourceConfig": {"enableReclaim": False}}


def _object(kind, name, spec, metadata):
    stored = {"name": name, "namespace": "qos", "generation": 1, "creationTimestamp": format_time(NOW)}
    metadata = {key: value for key, value in (stored | (metadata or {})).items() if value is not None}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


def kcc(name="admin-qos", keys=((0, ["pool"]), (10, ["zone"])), metadata=None, **target):
    ours = {"group": kinds.ADMIN_QOS.group, "version": "v1alpha1", "resource": kinds.ADMIN_QOS.plural}
    allowed = [{"priority": priority, "keyList": key_list} for priority, key_list in keys]
    return _object(kinds.KCC, name, {"targetType": ours | target, "nodeLabelSelectorAllowedKeyList": allowed}, metadata)


def aqc(name, selector=None, config=LENDS, *, names=None, lasts=None, canary=None, metadata=None, **spec):
    spec["config"] = config
    if selector is not None:
        spec["nodeLabelSelector"] = selector
    if names or lasts is not None:
        spec["ephemeralSelector"] = {"nodeNames": names, "lastDuration": lasts}
    if canary is not None:
        spec["updateStrategy"] = {"rollingUpdate": {"canary": canary}}
    return _object(kinds.ADMIN_QOS, name, spec, metadata)


def catalog(*objects, now=NOW, **options):
    return read_configs(map(Manifest, objects), now, **options)


def nodes(**pools):
    return [Node(name, labels={"pool": pool}) for name, pool in pools.items()]


def nested(path, value):
    for name in reversed(path.split(".")):
        value = {name: value}
    return value
