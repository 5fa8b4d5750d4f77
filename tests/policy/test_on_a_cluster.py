"""`check` and `explain` against a real API server that has none of our CRDs."""

import json

from click.testing import CliRunner

from cotenant.cli import main
from tests.policy.objects import BANDWIDTH, as_json, config_map, egress, node, strategies, total


def test_files_are_judged_as_an_update_to_the_cluster_on_its_own_nodes(plane):
    sections = {"burst": strategies({"cpuBurstPercent": 0}), "system": strategies(total("10G"))}
    plane.api.namespace("koordinator-system")
    plane.api.create(config_map(**sections))
    plane.api.create(node("slow", {BANDWIDTH: "1G"}))
    cluster = ("--kubeconfig", str(plane.kubeconfig))

    stored = CliRunner().invoke(main, ["check", *cluster, "-o", "json"], catch_exceptions=False)
    assert [each["rule"] for each in json.loads(stored.stdout)["findings"]] == ["A2"]

    proposed = config_map(**sections, qos=strategies(egress(ls="5G")))
    (finding,) = as_json("check", [proposed], "--live", *cluster)["findings"]
    assert (finding["rule"], finding["message"][-19:]) == ("N4", "(affects node slow)")

    explained = as_json("explain", [config_map(burst="{")], "--live", *cluster)["nodes"]["slow"]
    assert explained["nodeSLO"]["cpuBurstStrategy"]["cpuBurstPercent"] == 0
