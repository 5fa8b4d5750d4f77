"""A live round: the planner, told of the moves under way and of what must not move now."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from cotenant.balancing.config import Profile
from cotenant.balancing.detector import Streaks
from cotenant.balancing.plan import Allowance, Eviction, Plan, Skip
from cotenant.balancing.rounds import Situation, run_round
from cotenant.balancing.setbacks import back_offs, brake
from cotenant.descheduler.limits import Limits
from cotenant.descheduler.moves import ALTERNATES, counts_as_move, moves_of, record_of
from cotenant.descheduler.scene import Scene
from cotenant.model.migration import REFUSED, MigrationJob, Step
from cotenant.model.pod import Pod
from cotenant.model.times import format_time

REFUSAL_SECONDS = 120.0  # how long other pods are chosen in place of one whose eviction was refused
_NAME_STEM = 50


@dataclass(frozen=True)
class Decision:
    evictions: list[Eviction]  # with those that are only listed
    skipped: list[Skip]
    hot: list[str]
    unread: int  # nodes that were neither a source nor a destination
    streaks: Mapping[bool, Streaks]  # of the enforcing nodes, and of the observed ones


def decide(scene: Scene, streaks: Mapping[bool, Streaks]) -> Decision:
    """Observed nodes get a round of their own, so that what is only pretended takes no room from a real move."""
    plans: dict[bool, Plan] = {}
    kept = {}
    moves, vetoes = moves_of(scene), Vetoes(scene)
    limits = Limits(scene, [job for job in scene.jobs if job.active and counts_as_move(job, scene)])
    for enforcing in sorted({scene.modes.enforces(node) for node in scene.cluster.nodes}, reverse=True):

        def allowances(pod: Pod, profile: Profile, enforcing: bool = enforcing) -> Iterator[Allowance]:
            other_mode = "its node is in another mode" if scene.modes.enforces(pod.node) != enforcing else None
            if veto := other_mode or vetoes.of(pod):
                yield Allowance(f"veto/{pod.key}", 0, veto)
            else:
                yield from limits.allowances(pod, profile)

        config = scene.config if enforcing else replace(scene.config, dry_run=True)
        situation = Situation(scene.cluster, config, scene.now, scene.strategy, moves, allowances, ALTERNATES)
        played = run_round(situation, streaks.get(enforcing, {}))
        plans[enforcing], kept[enforcing] = played.plan, played.streaks
    nodes = next((plan.nodes for plan in plans.values()), ())
    return Decision(
        evictions=[eviction for plan in plans.values() for eviction in plan.evictions],
        skipped=[
            skip for mode, plan in plans.items() for skip in plan.skipped if scene.modes.enforces(skip.node) == mode
        ],
        hot=[node.name for node in nodes if node.state == "hot"],
        unread=sum(node.state == "skipped" for node in nodes),
        streaks=kept,
    )


def job_for(eviction: Eviction, scene: Scene, now: float, suffix: str) -> MigrationJob:
    pod = eviction.pod
    pace = next(each.migration for each in scene.config.profiles if each.name == eviction.profile)
    return MigrationJob(
        name=f"{pod.name[:_NAME_STEM].rstrip('.-')}-{suffix}",
        pod=pod.key,
        pod_uid=pod.uid,
        ttl=pace.job_ttl,
        grace_seconds=pace.delete_options.get("gracePeriodSeconds"),
        record=record_of(eviction, scene, now, planned=True),
    )


class Vetoes:
    """Why a round must choose another pod."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._brake = brake(scene.jobs)
        self._back_offs = back_offs(scene.jobs, scene.now)
        self._by_pod: dict[str, str] = {}
        for job in scene.jobs:
            if scene.pod_of(job) is None:
                continue
            if job.active:
                self._by_pod[job.pod] = f"PodMigrationJob {job.name} is about it"
            elif job.reason_of(Step.EVICTION) == REFUSED and scene.now - job.changed < REFUSAL_SECONDS:
                self._by_pod[job.pod] = job.message

    def of(self, pod: Pod) -> str | None:
        return self._brake or self._by_pod.get(pod.key) or self.back_off(pod)

    def back_off(self, pod: Pod) -> str | None:
        found = self._back_offs.get(self._scene.workload_of(pod))
        return f"its workload backs off until {format_time(found.until)}: {found.reason}" if found else None
