import json

import pytest
import yaml
from click.testing import CliRunner

from cotenant.cli import main
from cotenant.policy.crds.definitions import all_crds
from tests.bed.crds import upstream_crds
from tests.crds.samples import schema_of

OURS = {crd["spec"]["names"]["kind"]: crd for crd in all_crds()}
LIMITS = ("minimum", "maximum", "minItems")


def crds(*arguments):
    return CliRunner().invoke(main, ["crds", *arguments])


def test_all_eight_are_printed_as_yaml_without_aliases_or_as_json():
    printed = crds().stdout
    assert not any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(printed, yaml.CSafeLoader))
    assert list(yaml.load_all(printed, yaml.CSafeLoader)) == json.loads(crds("-o", "json").stdout)["items"]
    assert printed.count("kind: CustomResourceDefinition") == 8


def test_kinds_are_chosen_by_any_of_their_names():
    chosen = json.loads(crds("-o", "json", "NodePolicy", "aqc", "adminqosconfigurations").stdout)["items"]
    assert [crd["spec"]["names"]["kind"] for crd in chosen] == ["NodePolicy", "AdminQoSConfiguration"]
    refused = crds("Pod")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "'Pod' is not one of Cotenant's kinds" in refused.stderr


def pairs(theirs, ours, path=""):
    """Each of their fields beside ours, which is None where we lack it."""
    yield path, theirs, ours
    if ours is None or ours.get("x-kubernetes-preserve-unknown-fields"):
        return
    for name, child in theirs.get("properties", {}).items():
        yield from pairs(child, ours.get("properties", {}).get(name), f"{path}.{name}")
    for part in ("items", "additionalProperties"):
        if part in theirs:
            yield from pairs(theirs[part], ours.get(part), f"{path}[]")


def peer(upstream, kind):
    return next(crd for crd in upstream_crds(upstream) if crd["spec"]["names"]["kind"] == kind)


@pytest.mark.parametrize("kind", sorted(set(OURS) - {"NodePolicy"}))
def test_no_field_of_the_peers_is_pruned_retyped_or_newly_required(upstream, kind):
    theirs, ours = peer(upstream, kind), OURS[kind]
    assert (ours["metadata"]["name"], ours["spec"]["scope"]) == (theirs["metadata"]["name"], theirs["spec"]["scope"])
    assert set(theirs["spec"]["names"].get("shortNames", ())) <= set(ours["spec"]["names"]["shortNames"])
    for path, their, our in pairs(schema_of(theirs), schema_of(ours)):
        assert our is not None, path
        if their.get("x-kubernetes-preserve-unknown-fields"):
            assert our.get("x-kubernetes-preserve-unknown-fields"), path
        else:
            assert our.get("type") == their.get("type"), path
        assert set(our.get("required", ())) <= set(their.get("required", ())), path


@pytest.mark.parametrize("kind", ["KatalystCustomConfig", "AdminQoSConfiguration"])
def test_check_knows_exactly_katalysts_fields_and_ranges(upstream, kind):
    for path, their, our in pairs(schema_of(peer(upstream, kind)), schema_of(OURS[kind])):
        assert [our.get(limit) for limit in LIMITS] == [their.get(limit) for limit in LIMITS], path
        for names in ("properties", "required", "enum"):
            assert set(our.get(names, ())) == set(their.get(names, ())), path
