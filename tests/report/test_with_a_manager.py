"""Live previews agree with what a real manager has delivered."""

import json

from cotenant.model import names
from tests.bed.credentials import rule
from tests.manager.cluster import Cluster, reserving, suppress_at
from tests.policy.objects import admin_qos, as_list, config_map, strategies

RESERVE = "reclaimedResourceConfig.reservedResourceForAllocate.cpu"
THRESHOLD = "resource-threshold-config.cpuSuppressThresholdPercent"


def test_previews_start_from_what_held_back_nodes_really_have(plane, crds, tmp_path):
    cluster = Cluster(plane)
    cluster.add_nodes(a="x", b="x")
    cluster.register()
    cluster.admin_qos("all", reserving(2))
    cluster.configure(thresholds=strategies(suppress_at(55)))
    manager = cluster.start()
    cluster.await_reserves(a=2, b=2)
    cluster.await_thresholds(a=55, b=55)
    cluster.admin_qos("all", reserving(6), updateStrategy={"rollingUpdate": {"canary": 1}})
    cluster.await_reserves(a=6, b=2)
    manager.stop()
    plane.kubectl("delete", "validatingwebhookconfigurations", "--all")  # how a broken section comes to be stored
    cluster.configure(thresholds="{")

    explained = json.loads(cluster.cotenant("explain", "-o", "json").stdout)["nodes"]
    values = {name: {row["path"]: row["value"] for row in each["settings"]} for name, each in explained.items()}
    assert {name: (each[RESERVE], each[THRESHOLD]) for name, each in values.items()} == {"a": (6, 55), "b": (2, 55)}

    page = cluster.cotenant("report", "--out", "-").stdout
    assert "keep the node under 55% and 2 cores free" in page
    assert "outside the canary" in page

    proposal = tmp_path / "proposal.json"
    proposal.write_text(as_list([admin_qos("all", reserving(6)), config_map(thresholds=strategies(suppress_at(55)))]))
    result = json.loads(cluster.cotenant("diff", "--live", "-f", str(proposal), "-o", "json").stdout)
    ((nodes, (setting,)),) = [(each["nodes"], each["settings"]) for each in result["changes"]]
    assert (nodes, setting["path"], setting["old"], setting["new"]) == (["b"], RESERVE, 2, 6)

    visitor = plane.account(
        "visitor", [rule("", "nodes pods configmaps", "list")], namespace=names.SLO_CONFIG_NAMESPACE
    )
    limited = cluster.cotenant("report", "--out", "-", account=visitor)
    assert limited.exit_code == 0
    assert "NodePolicies may not be listed" in limited.stdout
    assert "ConfigMap may not be read" in limited.stdout
