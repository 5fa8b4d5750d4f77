import contextlib

import pytest

from tests.bed.tools import require
from tests.network.bed import Bed
from tests.network.traffic import Stream


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def make_bed(stack):
    require("ip", "tc", "nft", root=True)
    return lambda **topology: stack.enter_context(Bed(**topology))


@pytest.fixture
def bed(make_bed):
    return make_bed(masquerade=True)


@pytest.fixture
def stream(stack):
    return lambda *args, **options: stack.enter_context(Stream(*args, **options))
