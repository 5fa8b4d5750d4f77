import pytest

from tests.faults import judge
from tests.faults.scenario import scenario

pytestmark = [pytest.mark.control_plane, pytest.mark.root, pytest.mark.timeout(900)]


def test_the_guarantees_hold_under_every_fault_and_every_node_converges(tmp_path):
    with scenario(tmp_path, seed=1) as run:
        for act in run.shuffled_acts():
            run.play(act)
        run.await_evictions()
        run.await_convergence()
        assert run.breaches() == []
        assert len(judge.deliveries(run.audit.writes())) > 20
