"""One node's settings from both dialects: every protection holds, and only one of them lends."""

from msgspec.structs import replace

from cotenant.model.node_policy.resources import CpuBurst, Suppression
from cotenant.model.node_policy.spec import Settings


def combine(slo: Settings, admin: Settings, memory_guard: bool | None = None) -> Settings:
    """`slo` comes from the ConfigMap and `admin` from an AdminQoSConfiguration. An explicit `memory_guard` decides."""
    guard = (slo.memory.guard or admin.memory.guard) if memory_guard is None else memory_guard
    suppression = _suppression(slo.cpu.suppression, admin.cpu.suppression)
    return replace(
        slo,
        batch_limits=slo.batch_limits or admin.batch_limits or guard or suppression is not None,
        lending=replace(admin.lending, batch=None if admin.lending.reclaim else slo.lending.batch),
        cpu=replace(slo.cpu, suppression=suppression, burst=_burst(slo.cpu.burst, admin.cpu.burst)),
        memory=replace(slo.memory, guard=guard),
        eviction=replace(
            slo.eviction,
            reclaimed_resources=admin.eviction.reclaimed_resources,
            free_memory=admin.eviction.free_memory,
            rss_overuse=admin.eviction.rss_overuse,
            cpu_suppression=admin.eviction.cpu_suppression,
        ),
        unsupported=(*slo.unsupported, *admin.unsupported),
    )


def _suppression(slo: Suppression | None, admin: Suppression | None) -> Suppression | None:
    if slo is None or admin is None:
        return slo or admin
    return replace(slo, reserved_millicores=admin.reserved_millicores, floor_millicores=admin.floor_millicores)


def _burst(slo: CpuBurst | None, admin: CpuBurst | None) -> CpuBurst | None:
    if slo is None or admin is None:
        return slo or admin
    return replace(
        slo, kernel_burst_percent=max(slo.kernel_burst_percent or 0, admin.kernel_burst_percent or 0) or None
    )
