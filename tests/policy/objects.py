"""Policy objects for tests, and the two commands run on them."""

import json

from click.testing import CliRunner

from cotenant.cli import main
from cotenant.model.findings import Manifest
from cotenant.model.fleet import Fleet
from cotenant.model.node import Node

NOW = 1773144000.0  # 2026-03-10T12:00:00Z
BANDWIDTH = "node.koordinator.sh/network-bandwidth"
_KATALYST = "config.katalyst.kubewharf.io"
_KEYS = {
    "colocation": "colocation-config",
    "thresholds": "resource-threshold-config",
    "qos": "resource-qos-config",
    "burst": "cpu-burst-config",
    "system": "system-config",
    "applications": "host-application-config",
    "normalization": "cpu-normalization-config",
    "own": "cotenant-config",
}


def config_map(**sections):
    data = {_KEYS[name]: text if isinstance(text, str) else json.dumps(text) for name, text in sections.items()}
    metadata = {"name": "slo-controller-config", "namespace": "koordinator-system"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def strategies(cluster=None, **pools):
    return {"clusterStrategy": cluster or {}, "nodeStrategies": [entry(pool, fields) for pool, fields in pools.items()]}


def entry(pool, fields):
    return {"name": pool, "nodeSelector": {"matchLabels": {"pool": pool}}, **fields}


def egress(**requests):
    return {f"{name}Class": {"networkQOS": {"enable": True, "egressRequest": rate}} for name, rate in requests.items()}


def total(rate):
    return {"totalNetworkBandwidth": rate}


def kcc():
    target = {"group": _KATALYST, "version": "v1alpha1", "resource": "adminqosconfigurations"}
    spec = {"targetType": target, "nodeLabelSelectorAllowedKeyList": [{"priority": 0, "keyList": ["pool"]}]}
    return _katalyst("KatalystCustomConfig", "admin-qos", spec)


def admin_qos(name, reclaim=None, **spec):
    return _katalyst("AdminQoSConfiguration", name, {"config": {"reclaimedResourceConfig": reclaim or {}}, **spec})


def _katalyst(kind, name, spec):
    metadata = {"name": name, "namespace": "qos", "creationTimestamp": "2026-03-10T12:00:00Z"}
    return {"apiVersion": f"{_KATALYST}/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def node(name, annotations=None, **labels):
    metadata = {"name": name, "labels": labels, "annotations": annotations or {}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata}


def fleet_of(*nodes):
    described = (each["metadata"] for each in nodes)
    return Fleet(
        Node(m["name"], labels=m.get("labels") or {}, annotations=m.get("annotations") or {}) for m in described
    )


def manifests(*bodies):
    return [Manifest(body) for body in bodies]


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": [each for each in objects if each]})


def run(command, objects, *options):
    return CliRunner().invoke(main, [command, "-f", "-", *options], input=as_list(objects), catch_exceptions=False)


def previous(folder, *objects):
    """The options that name these objects as the earlier policy."""
    path = folder / "previous.json"
    path.write_text(as_list(objects))
    return "--previous", str(path)


def as_json(command, objects, *options):
    result = run(command, objects, "-o", "json", *options)
    assert result.exit_code in (0, 1), result.output
    return json.loads(result.stdout)
