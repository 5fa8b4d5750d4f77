"""Where a cap on batch CPU is written: as quotas on cgroups, or as a set of CPUs."""

from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

from cotenant.model.classes import KubeQoS
from cotenant.model.local import LocalPod, Snapshot
from cotenant.model.quantity import CPU

_MIN_SHARE = 10  # millicores; the kernel's smallest quota
_HEADROOM = 1.5  # a group that fills its share gets a larger one next time, until the shares are equal


def batch_groups(pods: Sequence[LocalPod], tier: str) -> dict[str, list[LocalPod]]:
    """The cgroups that hold batch work and nothing else, with the pods in each.

    That is the best-effort tier as a whole, unless something like kube-proxy lives there too.
    """
    is_ours = all(local.is_batch for local in pods if local.pod.spec.kube_qos is KubeQoS.BEST_EFFORT)
    groups: dict[str, list[LocalPod]] = {tier: []} if is_ours else {}
    for local in pods:
        if local.is_batch and local.cgroup:
            in_tier = is_ours and local.pod.spec.kube_qos is KubeQoS.BEST_EFFORT
            groups.setdefault(tier if in_tier else local.cgroup, []).append(local)
    return groups


def quotas(cap: int, groups: Mapping[str, Sequence[LocalPod]], sample: Snapshot, *, strict: bool) -> dict[str, int]:
    """Divide the cap among the groups.

    A `strict` kernel (cgroup v1) starts no container whose own quota is above its pod's. So where the kubelet gives
    containers a quota, the pod's share goes on the containers.
    """
    wants = {cgroup: sum(sample.of(local).cpu for local in pods) for cgroup, pods in groups.items()}
    result: dict[str, int] = {}
    for cgroup, share in _fair_shares(cap, wants).items():
        pods = groups[cgroup]
        if strict and any(each.limits.get(CPU) for local in pods for each in local.pod.spec.containers):
            limits = {path: each.limits.get(CPU) or share for local in pods for each, path in local.running()}
            total = sum(limits.values())
            result |= {path: max(share * limit // total, _MIN_SHARE) for path, limit in limits.items()}
        else:
            result[cgroup] = share
    return result


def _fair_shares(cap: int, usage: Mapping[str, int]) -> dict[str, int]:
    """Max-min fairness. What nobody wants is spread evenly, as room to grow."""
    shares, left = {}, cap
    for place, cgroup in enumerate(sorted(usage, key=usage.__getitem__)):
        shares[cgroup] = min(int(usage[cgroup] * _HEADROOM) + _MIN_SHARE, left // (len(usage) - place))
        left -= shares[cgroup]
    return {cgroup: max(share + left // len(shares), _MIN_SHARE) for cgroup, share in shares.items()}


def choose_cpus(cap: int, allowed: int, sockets: Sequence[Sequence[int]]) -> int:
    """Enough of the allowed CPUs for the cap, and at least one.

    Whole cores go first, so that batch work shares few with services. They come from each socket in turn, and from the
    far end, since the kubelet reserves and pins from the near one. A larger cap keeps all CPUs of a smaller.
    """
    cores = [core for core in chain(*zip_longest(*map(reversed, sockets), fillvalue=0)) if core & allowed]
    cores.sort(key=lambda core: core & allowed != core)
    cpus = [cpu for core in (*cores, allowed) for cpu in _members(core & allowed)]
    return sum(list(dict.fromkeys(cpus))[: max(-(-cap // 1000), 1)])


def _members(mask: int) -> list[int]:
    return [1 << cpu for cpu in reversed(range(mask.bit_length())) if mask >> cpu & 1]
