"""Koordinator's and Katalyst's own CRDs, which add defaults, in place of ours."""

import pytest

from cotenant.model import kinds
from tests.bed.crds import upstream_crds
from tests.manager import scenarios
from tests.manager.cluster import Cluster


@pytest.fixture
def cluster(plane, any_crds, upstream):
    plane.use_crds(upstream_crds(upstream))
    return Cluster(plane)


def test_the_config_map_is_delivered_and_added_defaults_start_no_write_loop(cluster):
    scenarios.check_config_map_delivery(cluster)
    assert cluster.api.get(kinds.NODE_SLO, "a")["spec"]["resourceQOSStrategy"]["lsClass"]["networkQOS"]["egressLimit"]


def test_admin_qos_configurations_are_delivered(cluster):
    scenarios.check_admin_qos_delivery(cluster)


def test_pods_are_scheduled_on_lent_resources(cluster, scheduler):
    scenarios.check_scheduling_on_lent_resources(cluster)
