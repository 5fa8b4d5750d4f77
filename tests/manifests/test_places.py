import json

import pytest
import yaml

from cotenant.manifests import sources
from tests.manifests.files import node, read

HEAD = "# a comment\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: slo-controller-config}\ndata:\n"
HELD = """\
{
  "clusterStrategy": {"note": "it's \\"fine\\" é"},

  "NodeStrategies": [
    {"name": "first"},
    {"name": "second",
     "percent": 101}
  ]
}"""
PERCENT = ("data", "config", "nodeStrategies", 1, "percent")


def indented(text):
    return "".join(f"    {line}\n" for line in text.splitlines())


def line_with(text, word):
    return next(number for number, line in enumerate(text.splitlines(), 1) if word in line)


STYLES = {
    "literal": "|\n" + indented(HELD),
    "literal with a comment and an anchor": "&held |2- # note\n" + indented(HELD),
    "folded": ">\n" + indented(HELD),
    "single-quoted": "'" + indented(HELD.replace("'", "''")).strip() + "'\n",
    "double-quoted, wrapped by a tool": indented(yaml.safe_dump(HELD, default_style='"', width=24)).lstrip(),
    "double-quoted, on one line": json.dumps(HELD) + "\n",
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_line_is_found_inside_the_json_that_a_string_holds(tmp_path, style, newline):
    text = f"{HEAD}  config: {STYLES[style]}  after: x\n"
    (config,) = read(tmp_path, text.replace("\n", newline)).configs
    assert config.origin.line_of(PERCENT) == line_with(text, "percent")
    assert config.origin.line_of(PERCENT[:2]) == 6
    offset = config.body["data"]["config"].index("first")
    assert config.origin.line_of(PERCENT[:2], offset) == line_with(text, "first")


def test_a_field_that_is_not_written_gets_its_nearest_ancestors_line(tmp_path):
    text = f"{HEAD}  config: {STYLES['literal']}"
    (config,) = read(tmp_path, text).configs
    assert config.origin.line_of((*PERCENT[:-1], "absent", 3)) == line_with(text, "second")
    assert config.origin.line_of(("spec", "absent")) == 2


def test_json_that_stops_short_is_faulted_at_its_last_line(tmp_path):
    (config,) = read(tmp_path, f'{HEAD}  config: |\n    {{\n    "a": [1,\n\n  after: x\n').configs
    assert config.origin.line_of(PERCENT[:2], len(config.body["data"]["config"])) == 8


def test_a_line_is_found_inside_the_yaml_that_a_string_holds(tmp_path):
    held = "# first\nkind: DeschedulerConfiguration\nprofiles:\n- name: a\n- name: b\n  plugins: {}\n"
    text = HEAD.replace("slo-controller-config", "descheduler") + "  config: |\n" + indented(held)
    (config,) = read(tmp_path, text).configs
    assert config.origin.line_of(("data", "config", "profiles", 1, "plugins")) == line_with(text, "plugins")


def test_a_merged_field_is_found_where_it_is_written(tmp_path):
    text = "kind: LowNodeLoadArgs\nlowThresholds: &low\n  cpu: 1\nhighThresholds:\n  <<: *low\n  memory: 2\n"
    (config,) = read(tmp_path, text).configs
    assert [config.origin.line_of(("highThresholds", key)) for key in ("cpu", "memory")] == [3, 6]


@pytest.mark.parametrize(
    "write",
    [
        lambda items: json.dumps({"items": items}, indent=2),
        lambda items: json.dumps({"items": [{"kind": "List", "items": items}]}, indent=2),
        lambda items: "\n".join(json.dumps(each, indent=2) for each in items),
        lambda items: "\n---\n".join(json.dumps(each, indent=2) for each in items),
        lambda items: yaml.safe_dump({"items": items}),
    ],
)
def test_lines_stay_right_deep_in_a_long_dump(tmp_path, monkeypatch, write):
    monkeypatch.setattr(sources, "CHUNK_BYTES", 1000)
    nodes = [node(f"n{number}") for number in range(100)]
    policy = {"kind": "ConfigMap", "metadata": {"name": "slo-controller-config"}, "data": {"config": HELD}}
    text = write([*nodes, policy, *nodes])
    (config,) = read(tmp_path, text).configs
    assert config.origin.line_of(("metadata", "name")) == line_with(text, "slo-controller-config")
    assert config.origin.line_of(PERCENT) == line_with(text, "percent")
