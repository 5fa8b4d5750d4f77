import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

import cotenant
from cotenant.cli import main
from tests.bed.tools import REPOSITORY

EXAMPLES = REPOSITORY / "examples"
CLUSTER, POLICY, REFUSED = EXAMPLES / "cluster", EXAMPLES / "policy", EXAMPLES / "refused"


@pytest.mark.parametrize(
    ("name", "other"), [("check", REFUSED), ("explain", POLICY), ("plan", EXAMPLES / "descheduler.yaml")]
)
def test_each_function_returns_what_its_command_prints(name, other):
    printed = CliRunner().invoke(main, [name, "-f", str(CLUSTER), "-f", str(other), "-o", "json"]).stdout
    assert getattr(cotenant, name)(CLUSTER, other) == json.loads(printed)


def test_the_shipped_policy_passes_a_strict_check():
    verdict = cotenant.check(CLUSTER, POLICY, EXAMPLES / "descheduler.yaml", strict=True)
    assert verdict == {"allowed": True, "findings": []}


@pytest.mark.parametrize("previous", [REFUSED, str(REFUSED), [REFUSED]])
def test_an_update_is_not_refused_for_what_it_leaves_alone(previous):
    assert not cotenant.check(CLUSTER, REFUSED)["allowed"]
    assert cotenant.check(CLUSTER, REFUSED, previous=previous)["allowed"]


def test_old_readings_justify_no_eviction():
    assert cotenant.plan(CLUSTER)["evictions"]
    assert not cotenant.plan(CLUSTER, now=datetime(2026, 2, 1, tzinfo=UTC))["evictions"]


def test_input_that_cannot_be_worked_on_raises_with_the_cause(tmp_path):
    config = tmp_path / "args.yaml"
    config.write_text("kind: LowNodeLoadArgs\nnumberOfNodes: -1\n")
    with pytest.raises(cotenant.CotenantError, match=r"args\.yaml:2: numberOfNodes"):
        cotenant.plan(CLUSTER, config)
    with pytest.raises(cotenant.CotenantError, match="holds no policy"):
        cotenant.check(CLUSTER)
    with pytest.raises(cotenant.CotenantError, match="holds no nodes"):
        cotenant.explain(POLICY)


def test_importing_the_package_loads_none_of_the_api():
    script = "import sys, cotenant; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"cotenant.api", "numpy", "click"}.isdisjoint(loaded)
