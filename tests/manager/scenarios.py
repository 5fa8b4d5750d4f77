"""Stories that must hold with our CRDs and with upstream's."""

from cotenant.model import kinds, names
from tests.bed import objects
from tests.bed.waiting import eventually, eventually_equal
from tests.manager.cluster import PER_NODE, reserving, suppress_at
from tests.policy.objects import egress, strategies, total

LENDS = {"enable": True, "cpuReclaimThresholdPercent": 60, "resourceDiffThreshold": 0.01}


def batch_pod(name, millicores, resource=names.BATCH_CPU, **spec):
    amounts = {resource: str(millicores)}
    return objects.pod(name, labels={names.QOS_CLASS_LABEL: "BE"}, requests=amounts, limits=amounts, **spec)


def conditions(status):
    return {each["type"]: (each["status"], each["reason"]) for each in status["conditions"]}


def check_config_map_delivery(cluster):
    api = cluster.api
    cluster.add_nodes(a="web", b="db")
    manager = cluster.start()
    rates = {"qos": strategies(egress(ls="6G", be="1G")), "system": strategies(total("10G"))}
    cluster.configure(thresholds=strategies(suppress_at(60), web=suppress_at(50)), **rates)
    cluster.await_thresholds(a=50, b=60)
    cluster.await_delivered()
    slo = api.get(kinds.NODE_SLO, "a")["spec"]
    assert slo["resourceQOSStrategy"]["lsClass"]["networkQOS"]["egressRequest"] == "6G"
    assert slo["resourceUsedThresholdWithBE"]["cpuSuppressThresholdPercent"] == 50
    cluster.assert_falls_quiet(manager)

    before, writes = cluster.versions(), manager.metric("cotenant_manager_writes_total")
    cluster.configure(thresholds=strategies(suppress_at(60), web=suppress_at(55)), **rates)
    cluster.await_thresholds(a=55, b=60)
    cluster.assert_falls_quiet(manager)
    assert manager.metric("cotenant_manager_writes_total") - writes == 2  # the NodePolicy and NodeSLO of a
    untouched = (api.get(kind, "b")["metadata"] for kind in PER_NODE)
    assert all(before[each["uid"]] == each["resourceVersion"] for each in untouched)

    before = cluster.versions()
    assert manager.stop() == 0
    manager = cluster.start()
    eventually(lambda: manager.metric("cotenant_manager_nodes", state="delivered") == 2)
    cluster.assert_falls_quiet(manager)
    assert cluster.versions() == before


def check_admin_qos_delivery(cluster):
    api = cluster.api
    cluster.add_nodes(a="web", b="db", c="db")
    manager = cluster.start()
    cluster.register()
    cluster.admin_qos("everyone", reserving(1))
    cluster.admin_qos("web", reserving(2), nodeLabelSelector="pool=web")
    cluster.admin_qos("just-c", reserving(3), ephemeralSelector={"nodeNames": ["c"], "lastDuration": "1h"})
    cluster.await_reserves(a=2, b=1, c=3)
    assert api.get(kinds.NODE_POLICY, "c")["spec"]["expiry"]["settings"] == cluster.settings("b")

    cluster.label("b", pool="web")
    cluster.await_reserves(a=2, b=2, c=3)
    eventually_equal(lambda: cluster.config_status("web")["updatedTargetNodes"], 2)
    status = cluster.config_status("web")
    assert conditions(status) == {"Valid": ("True", "Normal")}
    cluster.await_delivered()
    (entry,) = api.get(kinds.CUSTOM_NODE_CONFIG, "b")["status"]["katalystCustomConfigList"]
    assert (entry["configName"], entry["hash"]) == ("web", status["currentHash"])
    eventually_equal(lambda: api.get(kinds.CUSTOM_NODE_CONFIG, "b")["metadata"]["labels"]["pool"], "web")
    cluster.assert_falls_quiet(manager)

    cluster.admin_qos("just-c", reserving(3), ephemeralSelector={"nodeNames": ["c"], "lastDuration": "4s"})
    cluster.await_reserves(c=1)
    eventually(lambda: not api.find(kinds.ADMIN_QOS, "just-c", "qos"))
    assert cluster.await_event("Expired")["involvedObject"]["name"] == "just-c"

    api.delete(kinds.KCC, "admin-qos", "qos")
    api.delete(kinds.ADMIN_QOS, "web", "qos")
    cluster.await_reserves(a=1, b=1, c=1)
    terminating = {"Valid": ("False", "Terminating")}
    eventually_equal(lambda: conditions(api.get(kinds.KCC, "admin-qos", "qos")["status"]), terminating)
    api.delete(kinds.ADMIN_QOS, "everyone", "qos")
    cluster.await_reserves(a=None, b=None, c=None)
    eventually(lambda: not api.names(kinds.KCC) and not api.names(kinds.ADMIN_QOS))
    eventually(lambda: not api.get(kinds.CUSTOM_NODE_CONFIG, "b")["status"].get("katalystCustomConfigList"))


def check_scheduling_on_lent_resources(cluster):
    api = cluster.api
    cluster.add_nodes(batch="web", reclaimed="data", unlimited="web")
    cluster.configure(colocation=LENDS)
    cluster.register()
    cluster.admin_qos("data", reserving(50), nodeLabelSelector="pool=data")
    cluster.start()
    cluster.await_delivered()
    cluster.answer("unlimited", [{"name": "batchLimits", "state": "NotEnforced", "reason": "no cgroups"}])
    for node in ("unlimited", "batch", "reclaimed"):
        cluster.report(node, system=5)
    cluster.answer("batch")
    cluster.answer("reclaimed")
    cluster.await_lent("batch", 55_000)
    cluster.await_lent("reclaimed", 50_000, names.RECLAIMED_CPU)
    assert cluster.lent("unlimited") is cluster.lent("reclaimed") is None

    for node, resource in (("batch", names.BATCH_CPU), ("reclaimed", names.RECLAIMED_CPU)):
        api.create(batch_pod(f"{node}-1", 40_000, resource))
        eventually_equal(lambda node=node: api.get(kinds.POD, f"{node}-1")["spec"]["nodeName"], node)
        api.create(batch_pod(f"{node}-2", 18_000, resource))
        (held,) = eventually(lambda node=node: api.get(kinds.POD, f"{node}-2")["status"]["conditions"])
        assert f"Insufficient {resource}" in held["message"]

    cluster.report("batch", system=1)
    eventually_equal(lambda: api.get(kinds.POD, "batch-2")["spec"]["nodeName"], "batch")
