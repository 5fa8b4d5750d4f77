"""Memory protection: a ceiling for batch work, and cgroup v2's min, low and high for each class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from cotenant.model import names
from cotenant.model.classes import KubeQoS
from cotenant.model.knobs import UNLIMITED, Knob, Target
from cotenant.model.local import LocalPod, Snapshot
from cotenant.model.node_policy.resources import MemoryQoS
from cotenant.model.quantity import MEMORY, Resources
from cotenant.protection.annotations import annotation
from cotenant.protection.limits import lent, limit_of

MIB = 2**20
_MARGIN = 0.05  # of the node, kept free for services to grow into until the next sample
_MIN_MARGIN, _MAX_MARGIN = 128 * MIB, 4096 * MIB
_SLACK = 64 * MIB  # above what batch work holds: the guard stops growth, and leaves taking memory back to eviction
_DEAD_BAND = 16 * MIB
_ANNOTATION = "koordinator.sh/memoryQOS"

_Percent = Annotated[int, Meta(ge=0, le=100)]


class _Override(Struct, frozen=True, rename="camel"):
    policy: Literal["default", "none", "auto"] = "default"
    min_limit_percent: _Percent | None = None
    low_limit_percent: _Percent | None = None
    throttling_percent: _Percent | None = None


def room_for_batch(sample: Snapshot, kubelet_reserve: int = 0) -> int:
    """How much more batch work may take; negative when the node is already inside its margin."""
    margin = min(max(int(sample.capacity.memory * _MARGIN), _MIN_MARGIN), _MAX_MARGIN)
    return sample.capacity.memory - sample.node.memory - max(margin, kubelet_reserve, 2 * sample.watermark)


def guard_limit(room: int, holding: int, previous: int | None) -> int:
    """The limit of a batch cgroup that is `holding` this much that cannot be reclaimed."""
    limit = holding + max(room, _SLACK)
    if previous is None:
        return limit
    if room < _SLACK:  # the slack is given once; renewed each second, it would let a hog creep on
        return min(limit, previous)
    return previous if abs(limit - previous) < max(_DEAD_BAND, room // 100) else limit


def memory_qos(
    classes: Sequence[MemoryQoS], pods: Sequence[LocalPod], tiers: Mapping[KubeQoS, str], allocatable: int
) -> dict[Target, int]:
    """Protection only counts as far as every ancestor has it, so pods and tiers get the sum of what they hold."""
    values: Counter[Target] = Counter()
    for local in pods:
        terms = _terms_for(local, classes)
        if terms is None or not local.cgroup:
            continue
        ancestors = {local.cgroup, tiers[local.pod.spec.kube_qos], tiers[KubeQoS.GUARANTEED]}
        for knob, amount in _protection(terms, local.pod.spec.requests).items():
            values.update({(cgroup, knob): amount for cgroup in ancestors})
        for container, path in local.running():
            protection = _protection(terms, container.requests)
            values.update({(path, knob): amount for knob, amount in protection.items()})
            request, limit = _request(container.requests), limit_of(container, MEMORY, names.LENT_MEMORY)
            limit = allocatable if limit == UNLIMITED else limit
            if terms.throttling_percent and limit > request:
                values[path, Knob.MEMORY_HIGH] = request + (limit - request) * terms.throttling_percent // 100
    return dict(+values)


def _request(requests: Resources) -> int:
    return lent(requests, names.LENT_MEMORY) or requests.get(MEMORY, 0)


def _protection(terms: MemoryQoS, requests: Resources) -> dict[Knob, int]:
    low_percent = terms.low_percent and max(terms.low_percent, terms.min_percent)
    request = _request(requests)
    return {Knob.MEMORY_MIN: request * terms.min_percent // 100, Knob.MEMORY_LOW: request * low_percent // 100}


def _terms_for(local: LocalPod, classes: Sequence[MemoryQoS]) -> MemoryQoS | None:
    terms = next((each for each in classes if each.qos == local.class_name), None)
    own = annotation(local.pod, _ANNOTATION, _Override)
    if terms is None or own is None:
        return terms
    if own.policy == "none":
        return None
    asked = {
        "min_percent": own.min_limit_percent,
        "low_percent": own.low_limit_percent,
        "throttling_percent": own.throttling_percent,
    }
    return structs.replace(terms, **{name: value for name, value in asked.items() if value is not None})
