"""Generated clusters, and loading one into a real API server."""

import itertools
import json
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.bed.daemons import run
from tests.bed.tools import REPOSITORY

_OWNERS_FIRST = ("Namespace", "ServiceAccount", "PriorityClass", "Node", "Deployment")


def generate(*arguments):
    """The objects from tools/make_cluster.py: generate("--nodes", 10, "--pods", 200)."""
    return json.loads(run([sys.executable, REPOSITORY / "tools" / "make_cluster.py", *arguments]).stdout)["items"]


def load(api, objects, workers=8):
    """Create the objects with their statuses. Start the controllers afterwards, or they make pods of their own.

    The server assigns new UIDs, which owner references follow, and new creation times.
    """
    uids = {}

    def create(obj):
        metadata = dict(obj["metadata"])
        old_uid = metadata.pop("uid", None)
        if owners := metadata.get("ownerReferences"):
            metadata["ownerReferences"] = [owner | {"uid": uids.get(owner["uid"], owner["uid"])} for owner in owners]
        write = api.apply if obj["kind"] in ("Namespace", "ServiceAccount") else api.create
        uids[old_uid] = write(obj | {"metadata": metadata})["metadata"]["uid"]

    with ThreadPoolExecutor(workers) as pool:
        for _, stage in itertools.groupby(sorted(objects, key=_stage), _stage):
            list(pool.map(create, stage))


def _stage(obj):
    if obj["kind"] in _OWNERS_FIRST:
        return _OWNERS_FIRST.index(obj["kind"])
    return len(_OWNERS_FIRST) + (obj["kind"] == "Pod")
