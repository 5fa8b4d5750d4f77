"""The bed as pytest fixtures. Each worker starts one control plane, on first use, and empties it between tests."""

from contextlib import ExitStack

import pytest

from tests.bed.control_plane import ControlPlane
from tests.bed.crds import our_crds
from tests.bed.nodes import real_nodes
from tests.bed.simulated_kubelet import SimulatedKubelet


@pytest.fixture(scope="session")
def shared_plane():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def plane(shared_plane, request):
    """An empty cluster. It has definitions, controllers and a scheduler only if the test uses those fixtures."""
    wanted = set(request.fixturenames)
    if "controllers" not in wanted:
        shared_plane.stop_controllers()
    if "scheduler" not in wanted:
        shared_plane.stop_scheduler()
    shared_plane.reset()
    if not wanted & {"crds", "any_crds"}:
        shared_plane.use_crds([])
    yield shared_plane
    shared_plane.stop_guests()


@pytest.fixture
def api(plane):
    return plane.api


@pytest.fixture
def crds(plane):
    plane.use_crds(our_crds())


@pytest.fixture
def any_crds(plane):
    """Leaves the last test's definitions in place, for a test that calls `plane.use_crds` itself."""


@pytest.fixture
def controllers(plane):
    plane.start_controllers()


@pytest.fixture
def scheduler(plane):
    plane.start_scheduler()


@pytest.fixture
def kubelet(plane):
    with SimulatedKubelet(plane.api) as simulated:
        yield simulated


@pytest.fixture
def start_nodes(plane):
    """Starts real nodes, given the arguments of `real_nodes`. They last until the test ends."""

    def start(count=1, **options):
        stack = plane.adopt(ExitStack())
        return stack.enter_context(real_nodes(plane, count, **options))

    return start


@pytest.fixture
def node(start_nodes):
    return start_nodes(1)[0]


@pytest.fixture
def nodes(start_nodes):
    return start_nodes(2)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show the daemons' logs beside a failure, and keep the servers'."""
    report = yield
    plane = getattr(item, "funcargs", {}).get("shared_plane")
    if plane and report.failed:
        plane.keep_logs = True
        report.sections.append(("test bed", f"All logs are in {plane.folder}"))
        report.sections += [(process.log.name, process.tail()) for process in plane.guest_processes()]
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Under xdist a file's tests share a worker. So do all tests on real nodes, which take longest and go first."""
    parallel = hasattr(config, "workerinput")
    for item in items:
        if "shared_plane" in item.fixturenames:
            item.add_marker("control_plane")
        if "start_nodes" in item.fixturenames:
            item.add_marker("root")
            item.add_marker("real_nodes")
        if parallel and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("nodes" if _on_real_nodes(item) else _short_name(item.path)))
    if parallel:
        items.sort(key=lambda item: (not _on_real_nodes(item), not item.get_closest_marker("control_plane")))


def _on_real_nodes(item):
    return item.get_closest_marker("real_nodes") is not None


def _short_name(path):
    return f"{path.parent.name}.{path.stem.removeprefix('test_')}"
