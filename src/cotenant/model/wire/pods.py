"""Pod objects. What replicas have in common is built once and shared, which keeps a large cluster small."""

from functools import lru_cache
from sys import intern

import msgspec
from msgspec import Raw

from cotenant.model.classes import band_of, qos_of
from cotenant.model.pod import Owner, Pod, PodSpec
from cotenant.model.selectors import Labels
from cotenant.model.times import parse_time
from cotenant.model.wire.common import Condition, Json, Wire, controller_of, is_ready, kept_annotations
from cotenant.model.wire.pod_specs import SharedSpec, build_spec

_SHARED_VALUES = 16384  # distinct values remembered for sharing; bounded, so that daemons stay flat under churn
_NULL = Raw(b"null")


class _Meta(Wire):
    name: str
    namespace: str | None = None
    uid: str = ""
    labels: Raw = _NULL
    annotations: dict[str, str] | None = None
    owner_references: Raw = _NULL
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


class _Source(Wire):
    claim_name: str = ""


class _Volume(Wire):
    name: str = ""
    empty_dir: _Source | None = None
    host_path: _Source | None = None
    ephemeral: _Source | None = None
    persistent_volume_claim: _Source | None = None


class _Spec(SharedSpec):
    node_name: str | None = None
    volumes: list[_Volume] | None = None


class _Status(Wire):
    phase: str = ""
    start_time: str | None = None
    conditions: list[Condition] | None = None


class _Pod(Wire):
    metadata: _Meta
    spec: _Spec | None = None
    status: _Status | None = None


_DECODER = msgspec.json.Decoder(_Pod)
_ENCODER = msgspec.msgpack.Encoder()
_SHARED_SPEC = msgspec.msgpack.Decoder(SharedSpec)
_LABELS = msgspec.json.Decoder(dict[str, str] | None)
_OWNERS = msgspec.json.Decoder(list[Owner] | None)


def decode_pod(raw: Json) -> Pod:
    pod = _DECODER.decode(raw)
    meta, written, status = pod.metadata, pod.spec or _Spec(), pod.status or _Status()
    namespace = intern(meta.namespace or "default")
    node, volumes = written.node_name or "", written.volumes or ()
    written.node_name = written.volumes = None
    spec = _spec(_ENCODER.encode(written), any(volume.empty_dir or volume.host_path for volume in volumes))
    labels = _labels(bytes(meta.labels))
    annotations = _annotations(tuple(kept_annotations(meta.annotations).items()))
    qos = qos_of(labels, annotations, spec.kube_qos)
    return Pod(
        key=f"{namespace}/{meta.name}",
        namespace=namespace,
        spec=spec,
        qos=qos,
        band=band_of(labels, spec.priority, qos),
        uid=meta.uid,
        node=intern(node),
        labels=labels,
        annotations=annotations,
        owner=_owner(bytes(meta.owner_references)),
        claims=tuple([claim for volume in volumes if (claim := _claim(meta.name, volume))]),
        phase=intern(status.phase),
        ready=is_ready(status.conditions),
        terminating=meta.deletion_timestamp is not None,
        created=parse_time(meta.creation_timestamp) if meta.creation_timestamp else 0.0,
        started=parse_time(status.start_time) if status.start_time else None,
    )


def _claim(pod_name: str, volume: _Volume) -> str:
    if volume.persistent_volume_claim:
        return volume.persistent_volume_claim.claim_name
    return f"{pod_name}-{volume.name}" if volume.ephemeral else ""


@lru_cache(maxsize=_SHARED_VALUES)
def _spec(packed: bytes, has_local_storage: bool) -> PodSpec:
    return build_spec(_SHARED_SPEC.decode(packed), has_local_storage)


@lru_cache(maxsize=_SHARED_VALUES)
def _labels(raw: bytes) -> Labels:
    return {intern(key): intern(value) for key, value in (_LABELS.decode(raw) or {}).items()}


@lru_cache(maxsize=_SHARED_VALUES)
def _annotations(items: tuple[tuple[str, str], ...]) -> Labels:
    return dict(items)


@lru_cache(maxsize=_SHARED_VALUES)
def _owner(raw: bytes) -> Owner | None:
    return controller_of(_OWNERS.decode(raw))
