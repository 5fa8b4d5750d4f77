"""Keeps batch work's memory limit under what services leave free, so that a hog is stopped inside its own cgroup."""

from cotenant.agent import metrics
from cotenant.agent.feature import Tick
from cotenant.agent.features.cgroup_feature import CgroupFeature, Host, Wishes
from cotenant.model.classes import SYSTEM_CRITICAL_PRIORITY, KubeQoS
from cotenant.model.knobs import Knob
from cotenant.model.local import Snapshot
from cotenant.model.node_policy.spec import Settings
from cotenant.model.quantity import MEMORY
from cotenant.protection.limits import pod_limit
from cotenant.protection.memory import guard_limit, room_for_batch
from cotenant.protection.sharing import batch_groups

_NODE_CRITICAL = SYSTEM_CRITICAL_PRIORITY + 1000


class MemoryGuard(CgroupFeature):
    name = "memory.guard"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._limits: dict[str, int] = {}

    def wanted(self, settings: Settings) -> bool:
        return settings.memory.guard

    def forget(self) -> None:
        super().forget()
        self._limits = {}

    def decide(self, tick: Tick, sample: Snapshot) -> Wishes:
        room = room_for_batch(sample, tick.node.kubelet_reserve(MEMORY))
        metrics.BATCH_MEMORY_ROOM.set(max(room, 0))
        tier = self.host.tier(KubeQoS.BEST_EFFORT)
        # A node-critical pod may share the tier: the kubelet tells the OOM killer to pass it over.
        groups = batch_groups([local for local in tick.pods if local.pod.spec.priority < _NODE_CRITICAL], tier)
        limits = {}
        for cgroup, pods in groups.items():
            if not tick.fresh and cgroup in self._limits:  # what it holds now does not go with an older `room`
                limits[cgroup] = self._limits[cgroup]
            elif cgroup == tier or pod_limit(pods[0].pod, MEMORY) > room:
                holding = self.host.cgroups.memory_pinned(cgroup)
                if holding is not None:
                    limits[cgroup] = guard_limit(room, holding, self._limits.get(cgroup))
        self._limits = limits
        return Wishes(ceilings={(cgroup, Knob.MEMORY_LIMIT): limit for cgroup, limit in limits.items()})
