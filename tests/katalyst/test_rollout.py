import hashlib

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.dialects.katalyst.documents import content_hash
from cotenant.dialects.katalyst.rollout import Assignment, roll_out
from cotenant.dialects.katalyst.statuses import CONFIG_FINALIZER, KCC_FINALIZER, node_config_entries, updates
from cotenant.model.times import format_time
from tests.katalyst.objects import DRAINS, LENDS, NOW, aqc, catalog, kcc, nested, nodes

FLEET = nodes(a1="a", a2="a", b1="b", b2="b")
BROKEN = nested("reclaimedResourceConfig.enableReclaim", "yes")
DELETED = {"deletionTimestamp": format_time(NOW)}


def after(previous, *objects, now=NOW, fleet=FLEET, failed=()):
    """One pass. What the nodes hold goes through JSON, as it does when the manager restarts."""
    stored = msgspec.json.encode(previous.assignments if previous else {})
    current = msgspec.json.decode(stored, type=dict[str, Assignment | None])
    return roll_out(catalog(kcc(), *objects, now=now), fleet, current, set(failed))


def keys(rollout):
    return [chosen and chosen.key.removeprefix("qos/") for chosen in rollout.assignments.values()]


def contents(rollout):
    return [chosen and chosen.document for chosen in rollout.assignments.values()]


@pytest.mark.parametrize(
    "edit", [aqc("a", "pool=a", BROKEN), aqc("a", "pool in", DRAINS), aqc("a", "rack=1", DRAINS), aqc("a", 7, DRAINS)]
)
def test_an_invalid_edit_holds_its_own_nodes_while_the_others_carry_on(edit):
    second = after(after(None, aqc("all"), aqc("a", "pool=a")), aqc("all", config=DRAINS), edit)
    assert keys(second) == ["a", "a", "all", "all"]
    assert contents(second) == [LENDS, LENDS, DRAINS, DRAINS]
    assert second.held == dict.fromkeys(["a1", "a2"], "qos/a is invalid")


def test_an_override_can_rescue_a_node_of_an_invalid_config():
    objects = [aqc("all", config=BROKEN), aqc("pin", names=["a1"], lasts="1h")]
    assert keys(after(after(None, aqc("all")), *objects)) == ["pin", "all", "all", "all"]


def test_an_override_ends_on_time_although_the_config_below_it_is_invalid():
    pin = aqc("pin", names=["a1"], lasts="1h")
    second = after(after(None, aqc("all"), pin), aqc("all", config=BROKEN), pin, now=NOW + 3600)
    assert keys(second) == [None, "all", "all", "all"]


def test_an_override_says_when_it_ends_and_what_follows():
    objects = [aqc("a", "pool=a"), aqc("pin", config=DRAINS, names=["a1", "b1"], lasts="1h")]
    first = after(None, *objects)
    later = after(first, *objects, now=NOW + 3600)
    assert {name: each.at for name, each in first.fallbacks.items()} == dict.fromkeys(["a1", "b1"], NOW + 3600)
    assert all(each.assignment == later.assignments[name] for name, each in first.fallbacks.items())
    assert keys(later) == ["a", "a", None, None]
    assert [config.key for config in catalog(kcc(), *objects, now=NOW + 3600).expired] == ["qos/pin"]


def test_a_node_returns_to_the_defaults_when_its_label_or_its_config_goes():
    first = after(None, aqc("a", "pool=a"))
    assert keys(after(first, aqc("a", "pool=a"), fleet=nodes(a1="a", a2="moved"))) == ["a", None]
    assert keys(after(first)) == keys(after(first, aqc("a", "pool=a", metadata=DELETED))) == [None] * 4


def test_canary_and_pause_hold_back_content_across_restarts():
    canary = after(after(None, aqc("all")), aqc("all", config=DRAINS, canary="25%"))
    paused = after(canary, aqc("all", config=DRAINS, paused=True))
    assert contents(canary) == contents(paused) == [DRAINS, LENDS, LENDS, LENDS]
    assert contents(after(paused, aqc("all", config=DRAINS))) == [DRAINS] * 4


def test_a_failure_stops_the_widening_until_the_config_is_changed():
    canary = after(after(None, aqc("all")), aqc("all", config=DRAINS, canary=1))
    halted = after(canary, aqc("all", config=DRAINS), failed=["a1"])
    assert contents(halted) == [DRAINS, LENDS, LENDS, LENDS]
    assert "a1 could not apply it" in halted.held["b2"]
    assert contents(after(halted, aqc("all", config={}), failed=["a1"])) == [{}] * 4


def test_two_registrations_stop_the_roll_out():
    assert contents(after(after(None, aqc("all")), kcc("second"), aqc("all", config=DRAINS))) == [LENDS] * 4


def test_a_duration_in_days_is_kept_and_ignored():
    read = catalog(kcc(), aqc("all"), aqc("pin", names=["a1"], lasts="7d"))
    assert (read.expired, read.invalid) == ([], [])
    assert keys(roll_out(read, FLEET)) == ["all"] * 4


def test_the_hash_is_taken_over_json_as_go_writes_it():
    go = '{"a":[5,0.00001,1e-7,100000000000000000000,1.5,true],"b":"\\u003cé\\u0026"}'
    config = {"b": "<é&", "a": [5.0, 1e-5, 1e-7, 1e20, 1.5, True]}
    assert content_hash(config) == hashlib.sha256(go.encode()).hexdigest()[:12]


selectors = st.sampled_from([None, "pool=a", "pool=b", "pool!=a", "pool in (a,b)", "pool", "pool in"])
specs = st.fixed_dictionaries(
    {"selector": selectors, "config": st.sampled_from([LENDS, DRAINS, BROKEN])},
    optional={"paused": st.booleans(), "canary": st.sampled_from([0, 1, "50%"])},
)


@given(st.lists(st.lists(specs, max_size=3), min_size=1, max_size=4))
def test_after_any_edits_one_pass_settles_and_no_node_holds_invalid_content(history):
    rollout = None
    for edit in history:
        objects = [aqc(f"c{index}", **spec) for index, spec in enumerate(edit)]
        rollout = after(rollout, *objects)
        assert after(rollout, *reversed(objects), fleet=FLEET[::-1]).assignments == rollout.assignments
        assert all(content in (None, LENDS, DRAINS) for content in contents(rollout))


def reconcile(*objects, now=NOW, current=None, failed=frozenset()):
    """Apply one pass's updates to the objects, and name those that were written."""
    read = catalog(*objects, now=now)
    changes = updates(read, roll_out(read, FLEET, current or {}, failed), now)
    for change in changes:
        if change.status is not None:
            change.manifest.body["status"] = change.status
        if change.finalizers is not None:
            change.manifest.body["metadata"]["finalizers"] = change.finalizers
    return [change.manifest.name for change in changes]


def conditions(stored):
    return [(each["type"], each["status"], each["reason"]) for each in stored["status"]["conditions"]]


def test_statuses_count_nodes_blame_only_the_invalid_and_then_rest():
    objects = registration, good, bad = kcc(), aqc("a", "pool=a", canary=1), aqc("b", "pool=b", BROKEN)
    assert reconcile(*objects) == ["admin-qos", "a", "b"]
    counts = ("targetNodes", "canaryNodes", "updatedTargetNodes", "updatedNodes", "observedGeneration")
    assert [good["status"][name] for name in counts] == [2, 1, 1, 1, 1]
    assert conditions(good) == conditions(registration) == [("Valid", "True", "Normal")]
    assert conditions(bad) == [("Valid", "False", "ValidateFailed")]
    assert "spec.config.reclaimedResourceConfig.enableReclaim" in bad["status"]["conditions"][0]["message"]
    assert registration["status"]["invalidTargetConfigList"] == ["qos/b"]
    assert reconcile(*objects, now=NOW + 600) == []


def test_conditions_name_a_double_registration_and_a_halt():
    objects = first, _, config = kcc(), kcc("second"), aqc("all")
    reconcile(*objects)
    assert conditions(first) == [("Valid", "False", "TargetTypeOverlap")]
    assert conditions(config) == [("Valid", "False", "MatchMoreOrLessThanOneKCC")]
    reconcile(first, config, current=after(None, config).assignments, failed={"b1"})
    assert conditions(config) == [("Valid", "True", "Normal"), ("Halted", "True", "AgentFailed")]


def test_a_registration_outlives_its_configs_and_other_finalizers_stay():
    old = ["kcct.katalyst.kubewharf.io/kcct-controller", "kcct.katalyst.kubewharf.io/cnc-controller"]
    registration, config = kcc(), aqc("all", metadata={"finalizers": [*old, "example.com/backup"]})
    reconcile(registration, config)
    assert config["metadata"]["finalizers"] == ["example.com/backup", CONFIG_FINALIZER]
    registration["metadata"] |= DELETED
    reconcile(registration, config)
    assert registration["metadata"]["finalizers"] == [KCC_FINALIZER]
    assert conditions(registration) == [("Valid", "False", "Terminating")]
    config["metadata"] |= DELETED
    reconcile(registration, config)
    assert (registration["metadata"]["finalizers"], config["metadata"]["finalizers"]) == ([], ["example.com/backup"])


def test_a_node_config_keeps_its_entries_for_other_kinds():
    other = {"configType": kcc(resource="authconfigurations")["spec"]["targetType"], "hash": "1"}
    entries = node_config_entries([other], Assignment("qos/all", "abc"))
    ours = {"configType": kcc()["spec"]["targetType"], "configNamespace": "qos", "configName": "all", "hash": "abc"}
    assert entries == [ours, other]
    assert node_config_entries(entries, None) == [other]
