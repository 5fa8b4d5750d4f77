"""The bed's own promises, which every integration test leans on."""

import pytest

from tests.bed import objects
from tests.bed.credentials import rule
from tests.bed.errors import ApiError
from tests.bed.loading import generate, load
from tests.bed.waiting import eventually, eventually_equal


def test_an_account_has_only_its_rules_and_knows_its_node(plane, api):
    if plane.minor_version < 31:
        pytest.skip("binding a token to a Node needs Kubernetes 1.31")
    api.create(objects.node("a"))
    account = plane.account("reader", [rule("", "nodes", "list")], namespace="tools", node="a")

    assert account.api.names("Node") == ["a"]
    with pytest.raises(ApiError, match="403"):
        account.api.list("Pod")
    assert '"a"' in plane.kubectl("auth", "whoami", "-o=json", kubeconfig=account.kubeconfig).stdout


def test_a_generated_cluster_loads_with_statuses_and_owners_and_a_reset_removes_it(plane, api):
    generated = generate("--nodes", 3, "--pods", 30, "--owners", "--pdb-share", 1)
    load(api, [obj for obj in generated if obj["kind"] != "NodeMetric"])

    pods = api.list("Pod")
    owners = {
        obj["metadata"]["uid"] for kind in ("ReplicaSet", "StatefulSet", "Job", "DaemonSet") for obj in api.list(kind)
    }
    assert len(pods) == 30
    assert all(objects.is_ready(pod) for pod in pods)
    assert {pod["metadata"]["ownerReferences"][0]["uid"] for pod in pods} <= owners

    plane.reset()
    assert [api.names(kind) for kind in ("Pod", "Node", "Deployment", "PodDisruptionBudget")] == [[]] * 4
    assert "ads" not in api.names("Namespace")


def test_an_evicted_pod_is_replaced_on_simulated_nodes(api, controllers, scheduler, kubelet):
    api.create(objects.node("a"))
    api.create(objects.deployment("web", 2))
    api.create(objects.budget("web", maxUnavailable=1))
    eventually_equal(lambda: api.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"], 1)
    victim = api.names("Pod")[0]

    api.evict(victim)

    eventually(lambda: victim not in api.names("Pod"))
    eventually_equal(lambda: [objects.is_ready(pod) for pod in api.list("Pod")], [True, True])
