import pytest

from tests.agent.rig import Rig
from tests.host.tree import LAYOUTS, Tree


@pytest.fixture(params=LAYOUTS)
def rig(request, tmp_path):
    return Rig(Tree(tmp_path, **LAYOUTS[request.param]))


@pytest.fixture
def v1(tmp_path):
    return Rig(Tree(tmp_path, version=1))


@pytest.fixture
def v2(tmp_path):
    return Rig(Tree(tmp_path, version=2))
