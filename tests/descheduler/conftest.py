import pytest

from tests.descheduler.yard import Yard


@pytest.fixture
def yard(plane, crds, controllers, scheduler, kubelet):
    built = Yard(plane)
    yield built
    for descheduler in built.deschedulers.started:
        assert "traceback" not in descheduler.output().lower()
        assert "is forbidden" not in descheduler.output()
