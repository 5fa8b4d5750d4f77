import msgspec
import pytest

from cotenant.dialects.katalyst.resolution import resolve
from cotenant.dialects.katalyst.rollout import roll_out
from cotenant.dialects.katalyst.statuses import updates
from cotenant.model import kinds
from cotenant.model.node_policy.eviction import EvictionPolicy, ReclaimedTrigger
from cotenant.model.node_policy.spec import Expiry, NodePolicySpec, Settings
from cotenant.policy.crds.definitions import all_crds
from tests.bed.crds import upstream_crds
from tests.bed.errors import ApiError
from tests.crds.samples import full_object
from tests.katalyst.objects import LENDS, NOW, aqc, catalog, kcc, nested, nodes

pytestmark = [pytest.mark.control_plane, pytest.mark.usefixtures("crds")]
HERE = {"namespace": "default", "creationTimestamp": None}


def assert_stored_whole(api, crd):
    written = full_object(crd)
    api.create(written)
    stored = api.get(written["kind"], "full")
    assert (stored["spec"], stored.get("status", {})) == (written["spec"], written["status"])


def test_every_field_of_the_peers_objects_is_stored(api, upstream):
    ours = {crd["metadata"]["name"] for crd in all_crds()}
    shared = [crd for crd in upstream_crds(upstream) if crd["metadata"]["name"] in ours]
    assert len(shared) == 8
    for crd in shared:
        assert_stored_whole(api, crd)


def test_kubectl_lists_each_kind_by_short_name_with_its_columns(plane, api):
    for crd in all_crds():
        assert_stored_whole(api, crd)
    short_names = ",".join(crd["spec"]["names"]["shortNames"][0] for crd in all_crds())
    table = plane.kubectl("get", short_names).stdout
    assert table.count("/full ") == 8
    assert all(column in table for column in ("APPLIED", "BATCH LIMITS", "PHASE", "SELECTOR", "VALID"))


def test_a_node_policy_reads_back_as_written_also_where_none_overrides_a_default(api):
    later = Settings(eviction=EvictionPolicy(reclaimed_resources=ReclaimedTrigger(cpu_ratio=None)))
    spec = NodePolicySpec(settings=resolve(LENDS), expiry=Expiry(at="2030-01-01T00:00:00Z", settings=later))
    envelope = {"apiVersion": kinds.NODE_POLICY.api_version, "kind": "NodePolicy", "metadata": {"name": "n1"}}
    api.create(envelope | {"spec": msgspec.to_builtins(spec)})
    assert msgspec.convert(api.get("NodePolicy", "n1")["spec"], NodePolicySpec) == spec


def test_the_server_refuses_a_value_out_of_range_and_adds_no_defaults(api):
    negative = nested("evictionConfig.memoryPressureEvictionConfig.gracePeriod", -1)
    with pytest.raises(ApiError, match="gracePeriod"):
        api.create(aqc("bad", config=negative, metadata=HERE))
    empty = {"reclaimedResourceConfig": {}}
    assert api.create(aqc("empty", config=empty, metadata=HERE))["spec"] == {"config": empty}


def test_statuses_once_stored_are_not_written_again(api):
    def due(now):
        read = catalog(*api.list(kinds.KCC), *api.list(kinds.ADMIN_QOS), now=now)
        return [update for update in updates(read, roll_out(read, nodes(n1="a")), now) if update.status]

    for written in (kcc(metadata=HERE), aqc("all", metadata=HERE), aqc("bad", "rack=1", metadata=HERE)):
        api.create(written)
    first = due(NOW)
    for update in first:
        api.patch_status(update.manifest.kind, update.manifest.name, update.status)
    assert (len(first), due(NOW + 60)) == (3, [])
