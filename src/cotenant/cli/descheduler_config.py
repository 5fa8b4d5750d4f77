"""Find the descheduler's configuration among a command's inputs."""

from collections.abc import Sequence

from cotenant.dialects.koordinator.descheduler.reader import is_descheduler_config
from cotenant.manifests.reader import read_cluster
from cotenant.model import names
from cotenant.model.errors import CotenantError
from cotenant.model.findings import Manifest, listed

DEFAULT_SOURCE = "the defaults (low/high marks of cpu 45/75 and memory 55/80)"


def named_file(path: str) -> list[Manifest]:
    manifests = list(filter(is_descheduler_config, read_cluster([path]).configs))
    if not manifests:
        raise CotenantError(f"{path} holds no DeschedulerConfiguration, ConfigMap with one, or LowNodeLoadArgs")
    return manifests


def only_configuration(manifests: Sequence[Manifest]) -> Manifest | None:
    """One in a file wins over the cluster's, and Cotenant's own over a peer's that is still installed."""
    found = list(filter(is_descheduler_config, manifests))
    found = [manifest for manifest in found if manifest.origin] or found
    found = [manifest for manifest in found if manifest.namespace == names.OWN_NAMESPACE] or found
    if len(found) > 1:
        places = listed(sorted(map(place, found)))
        raise CotenantError(f"the input holds several descheduler configurations ({places}); choose one with --config")
    return found[0] if found else None


def place(manifest: Manifest) -> str:
    name = f"{manifest.kind} {manifest.key}".strip()
    return f"{name} in {manifest.origin.file}" if manifest.origin else name
