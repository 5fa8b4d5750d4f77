import pytest

from tests.manager.cluster import Cluster


@pytest.fixture
def cluster(plane, crds):
    return Cluster(plane)
