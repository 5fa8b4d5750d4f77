"""Read files, folders and stdin into a Cluster."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from cotenant.model.cluster import Cluster
from cotenant.model.errors import CotenantError
from cotenant.model.wire.builder import cluster_from_objects


def read_cluster(paths: Iterable[str | Path]) -> Cluster:
    return cluster_from_objects(body for path in paths for body in _objects(str(path)))


def _objects(name: str) -> Iterator[dict[str, Any]]:
    path = Path(name)
    if path.is_dir():
        for child in sorted(path.rglob("*")):
            if child.suffix in (".yaml", ".yml", ".json"):
                yield from _objects(str(child))
        return
    try:
        text = sys.stdin.read() if name == "-" else path.read_text()
        documents = [json.loads(text)] if text.lstrip().startswith("{") else list(yaml.load_all(text, yaml.CSafeLoader))
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise CotenantError(f"{name}: {error}") from error
    for document in filter(None, documents):
        yield from document.get("items", [document])
