"""Sets of CustomResourceDefinitions, and making a server hold exactly one set."""

import functools
import hashlib
import json

import yaml

from tests.bed.api import Resource
from tests.bed.daemons import run_cotenant
from tests.bed.waiting import eventually

_CRD = "CustomResourceDefinition"
_DIGEST = "bed.test/digest"


@functools.cache
def our_crds():
    """What `cotenant crds` prints."""
    return _parse(run_cotenant("crds").stdout)


@functools.cache
def upstream_crds(folder):
    """The peers' definitions, and ours for the kinds that they lack. `folder` is the `upstream` fixture."""
    theirs = [crd for path in sorted(folder.glob("*/crds/*.yaml")) for crd in _parse(path.read_text())]
    return list({crd["metadata"]["name"]: crd for crd in our_crds() + theirs}.values())


def _parse(text):
    documents = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    return [crd for document in documents for crd in document.get("items", [document]) if crd["kind"] == _CRD]


def use_crds(api, crds):
    """Remove every other definition and add the missing ones.

    Unchanged ones stay, because the server delays each create by 2 s in a definition's first 5 s.
    """
    wanted = {crd["metadata"]["name"]: _stamped(crd) for crd in crds}
    for stored in api.list(_CRD):
        name = stored["metadata"]["name"]
        if name in wanted and _is_untouched(stored, wanted[name]):
            del wanted[name]
        else:
            api.delete(_CRD, name)
            eventually(lambda name=name: not api.find(_CRD, name), f"{name} to be removed")
    for crd in wanted.values():
        api.create(crd)
    for crd in wanted.values():
        eventually(functools.partial(_is_served, api, crd["spec"]), f"{crd['metadata']['name']} to be served")


def _stamped(crd):
    digest = hashlib.sha256(json.dumps(crd["spec"], sort_keys=True).encode()).hexdigest()
    metadata = crd["metadata"] | {"annotations": crd["metadata"].get("annotations", {}) | {_DIGEST: digest}}
    return crd | {"metadata": metadata, "status": {}}


def _is_untouched(stored, wanted):
    metadata = stored["metadata"]
    same = metadata.get("annotations", {}).get(_DIGEST) == wanted["metadata"]["annotations"][_DIGEST]
    return same and metadata["generation"] == 1 and "deletionTimestamp" not in metadata


def _is_served(api, spec):
    api_version = f"{spec['group']}/{spec['versions'][0]['name']}"
    plural = spec["names"]["plural"]
    api.list(Resource(api_version, spec["names"]["kind"], plural, False))
    return any(entry["name"] == plural for entry in api.request("GET", f"/apis/{api_version}")["resources"])
