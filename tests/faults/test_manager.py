"""Moments that the scenario meets only by chance, each brought about on purpose."""

import time

import pytest

from cotenant.model import names
from tests.bed import objects
from tests.bed.waiting import consistently, eventually, eventually_equal
from tests.faults.crew import LEASE_SECONDS, Crew, leads
from tests.faults.world import read_policy, slo_config


@pytest.fixture
def crew(plane, crds):
    plane.api.namespace(names.SLO_CONFIG_NAMESPACE)
    plane.api.create(objects.node("n1"))
    plane.api.apply(slo_config(1))
    return Crew(plane)


def start(crew, suffix):
    manager = crew.add("manager", suffix, "--lease-seconds", LEASE_SECONDS)
    manager.process.wait_ready()
    return manager


def delivered(api):
    return read_policy(api.get("NodePolicy", "n1")["spec"])


def test_a_follower_whose_watches_went_silent_does_not_take_nodes_back_to_older_policy(crew, api):
    first = start(crew, "a")
    eventually_equal(lambda: delivered(api), (1, "none"))
    second = start(crew, "b")
    time.sleep(2)  # or its lists would count as just made
    second.link.cut()
    api.apply(slo_config(2))
    eventually_equal(lambda: delivered(api), (2, "none"))
    generation = api.get("NodePolicy", "n1")["metadata"]["generation"]
    first.process.stop()
    second.link.heal(watches=False)
    eventually(lambda: leads(second) and second.process.metric("cotenant_manager_plan_seconds_count"), "a plan")
    api.patch("Node", "n1", {"metadata": {"labels": {"pool": "a"}}})
    eventually_equal(lambda: delivered(api), (2, "a"))
    assert api.get("NodePolicy", "n1")["metadata"]["generation"] == generation + 1


def test_a_new_label_does_not_meet_old_policy_while_the_watch_on_policy_is_down(crew, api):
    manager = start(crew, "a")
    eventually_equal(lambda: delivered(api), (1, "none"))
    manager.link.refused = (f"{names.SLO_CONFIG_NAMESPACE}/configmaps",)
    manager.link.break_watches()
    eventually(lambda: crew.proxy.injected["429"], "the watch to be refused")
    api.apply(slo_config(2))
    api.patch("Node", "n1", {"metadata": {"labels": {"pool": "a"}}})
    consistently(lambda: delivered(api) == (1, "none"), seconds=1.5)
    manager.link.refused = ()
    eventually_equal(lambda: delivered(api), (2, "a"))
