import json

import pytest

from tests.admission.managers import Managers


@pytest.fixture
def managers(plane, crds):
    started = Managers(plane)
    yield started
    for manager in started.running:
        records = [json.loads(line) for line in manager.output().splitlines()]
        assert [
            record for record in records if "traceback" in record or "is forbidden" in record.get("error", "")
        ] == []
