"""Small clusters whose figures can be worked out by hand. A node has 10 cores and 100 GiB."""

from click.testing import CliRunner

from cotenant.cli import main
from cotenant.model import names
from cotenant.model.times import format_time
from tests.bed.tools import REPOSITORY
from tests.policy import objects
from tests.policy.objects import NOW

EXAMPLES = REPOSITORY / "examples"
MARKUP = "<img src=x onerror=alert(1)></style></title></svg><script>alert(1)</script>\"'&amp;"


def cotenant(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def node(name, annotations=None, **labels):
    size = {"cpu": "10", "memory": "100Gi", "pods": "110"}
    return objects.node(name, annotations, **labels) | {"status": {"capacity": size, "allocatable": size}}


def pod(name, on, cpu=1, memory=1, requests=None):
    """The pod, and what it uses in cores and GiB. By default it is a service that requests a core and a GiB."""
    resources = {"requests": requests or {"cpu": "1", "memory": "1Gi"}}
    if requests:
        resources["limits"] = requests
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "app", "controller": True}
    body = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "apps", "ownerReferences": [owner]},
        "spec": {"nodeName": on, "containers": [{"name": "main", "resources": resources}]},
        "status": {"phase": "Running"},
    }
    return body, cpu, memory


def batch(name, on, cpu=1, memory=1, limit=8000, resource=names.BATCH_CPU):
    return pod(name, on, cpu, memory, {resource: str(limit)})


def running(on, *pods, age=0):
    """The pods of one node, and its reading. The host itself uses nothing."""

    def usage(cpu, memory):
        return {"resources": {"cpu": str(cpu), "memory": f"{memory}Gi"}}

    status = {
        "updateTime": format_time(NOW - age),
        "nodeMetric": {"nodeUsage": usage(sum(each[1] for each in pods), sum(each[2] for each in pods))},
        "podsMetric": [
            {"namespace": "apps", "name": body["metadata"]["name"], "podUsage": usage(*used)} for body, *used in pods
        ],
    }
    reading = {"apiVersion": "slo.koordinator.sh/v1alpha1", "kind": "NodeMetric", "metadata": {"name": on}}
    return [*(each[0] for each in pods), reading | {"status": status}]


def crowd(count, pools=3):
    """Every fifth node is hot, and each has a pod that could move."""
    everything = []
    for number in range(count):
        name = f"node-{number:04}"
        everything.append(node(name, pool=f"pool-{number % pools}"))
        everything += running(name, pod(f"a-{number}", name, (7, 1, 1, 4, 6)[number % 5]), pod(f"b-{number}", name))
    return everything


def marked_up():
    """Markup in every name, key and value that reaches the output."""
    hot, cool = f"hot{MARKUP}", f"cool{MARKUP}"
    chosen = {"name": MARKUP, "nodeSelector": {"matchLabels": {"tier": "a"}}, "networkInterface": MARKUP}
    return [
        node(hot, {objects.BANDWIDTH: MARKUP}, tier="a", **{f"{MARKUP}pool": MARKUP}),
        node(cool, **{f"{MARKUP}pool": "b" * 300}),
        *running(hot, pod(f"big{MARKUP}", hot, 7), batch(MARKUP, hot, 2)),
        *running(cool),
        objects.config_map(own={"nodeStrategies": [chosen]}, colocation={"enable": True, MARKUP[:30]: 1}),
    ]
