"""Where the report goes, and what happens when it cannot."""

import pytest

from cotenant.cli.output import replacing
from tests.policy.objects import config_map, run
from tests.report.clusters import node


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(OSError, match="disk full"), replacing(str(path)) as file:
        file.write(b"half")
        raise OSError("disk full")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("report.html", "old")]


def test_a_link_stays_a_link_and_its_file_keeps_its_permissions(tmp_path):
    path, link = tmp_path / "private.html", tmp_path / "latest.html"
    path.touch(0o600)
    link.symlink_to(path)
    assert run("report", [node("a")], "--out", str(link)).exit_code == 0
    assert link.is_symlink()
    assert path.read_text().startswith("<!doctype html>")
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_page_can_go_to_stdout():
    page = run("report", [node("a")], "--out", "-").stdout
    assert page.startswith("<!doctype html>")
    assert page.endswith("</html>\n")


@pytest.mark.parametrize(
    ("objects", "out", "options", "message"),
    [
        ([config_map()], "report.html", (), "holds no nodes"),
        ([node("a")], "missing/report.html", (), "No such file or directory"),
        ([node("a")], ".", (), "Is a directory"),
        ([node("a", team="x")], "report.html", ("--pool-label", "teams"), "did you mean team"),
    ],
)
def test_what_cannot_be_done_is_said_and_leaves_no_file(tmp_path, objects, out, options, message):
    result = run("report", objects, "--out", str(tmp_path / out), *options)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr
