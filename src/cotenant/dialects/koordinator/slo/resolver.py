"""Resolve one version of the ConfigMap for any node, sharing the work between nodes with the same inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

from msgspec import Struct

from cotenant.dialects.koordinator.slo import bandwidth, overrides, sections
from cotenant.dialects.koordinator.slo.effective import Effective
from cotenant.dialects.koordinator.slo.last_good import LastGood, current_text
from cotenant.dialects.koordinator.slo.network_rules import fit_problem
from cotenant.dialects.koordinator.slo.sections import Section
from cotenant.dialects.koordinator.slo.strategies import ParsedSection, Strategy, empty_section, parse_section
from cotenant.dialects.koordinator.slo.translation import settings_of
from cotenant.dialects.koordinator.slo.value_rules import parse_faults, result_problem
from cotenant.model.findings import format_path
from cotenant.model.fleet import Fleet
from cotenant.model.node import Node
from cotenant.model.node_policy.spec import Settings

_CACHE_SIZE = 16384
_Values = tuple[str | None, ...]
_Versions = tuple[Strategy, ...]  # one node's strategy in each remembered text of a section, newest first


class Held(Struct, frozen=True):
    """A section whose stored text a node does not get."""

    section: str
    reason: str


@dataclass(frozen=True, eq=False)
class Resolved:
    written: Effective  # as upstream resolves it
    delivered: Effective  # the same, but with earlier values for the sections in `held`
    held: tuple[Held, ...]

    @cached_property
    def settings(self) -> Settings:
        return settings_of(self.delivered)


class SloResolver:
    def __init__(self, texts: Mapping[str, str], fleet: Fleet, last_good: LastGood | None = None) -> None:
        self.last_good = (last_good or LastGood()).after(texts, fleet)
        self._unreadable = tuple(_unreadable(texts))
        self._versions = [self._versions_of(section) for section in sections.SECTIONS]
        self._label_keys = sorted({key for versions in self._versions for each in versions for key in each.label_keys})
        self._for_labels = lru_cache(_CACHE_SIZE)(self._strategies)
        self._for_inputs = lru_cache(_CACHE_SIZE)(self._resolve)

    def resolve(self, node: Node) -> Resolved:
        labels, annotations = node.labels, node.annotations
        return self._for_inputs(
            self._for_labels(tuple(map(labels.get, self._label_keys))),
            tuple(map(labels.get, overrides.RATIO_LABELS)),
            tuple(map(annotations.get, overrides.ANNOTATIONS)),
        )

    def _versions_of(self, section: Section) -> list[ParsedSection]:
        return [parse_section(section, text) for text in self.last_good.texts.get(section.key, ("{}",))]

    def _strategies(self, values: _Values) -> tuple[_Versions, ...]:
        labels = _present(self._label_keys, values)
        return tuple(tuple(each.strategy_for(labels) for each in versions) for versions in self._versions)

    def _resolve(self, strategies: tuple[_Versions, ...], labels: _Values, annotations: _Values) -> Resolved:
        node = Node(
            "",
            labels=_present(list(overrides.RATIO_LABELS), labels),
            annotations=_present(list(overrides.ANNOTATIONS), annotations),
        )
        versions = dict(zip(sections.SECTIONS, strategies, strict=True))
        written = Effective({section: each[0] for section, each in versions.items()}, node)
        sound = {section: _sound(section, each) for section, each in versions.items()}
        chosen = {section: each[0] for section, each in sound.items()}
        reasons = {section: result_problem(written.strategies[section]) for section in chosen}
        annotated = bandwidth.annotated_total(node.annotations.get(bandwidth.BANDWIDTH_ANNOTATION))
        if misfit := _misfit(chosen[sections.QOS], chosen[sections.SYSTEM], annotated):
            for section, strategy in _fitting(sound, annotated).items():
                if strategy is not chosen[section]:
                    chosen[section], reasons[section] = strategy, misfit
        held = [
            Held(section.key, reasons[section]) for section in chosen if chosen[section] is not versions[section][0]
        ]
        return Resolved(written, Effective(chosen, node) if held else written, (*self._unreadable, *held))


def _unreadable(texts: Mapping[str, str]) -> Iterator[Held]:
    for section in sections.SECTIONS:
        parsed = parse_section(section, current_text(section, texts))
        if not parsed.usable:
            fault = next(parse_faults(parsed))
            yield Held(section.key, f"{format_path(fault.path[2:])}: {fault.message}".removeprefix(": "))


def _present(keys: list[str], values: _Values) -> dict[str, str]:
    return {key: value for key, value in zip(keys, values, strict=True) if value is not None}


def _sound(section: Section, versions: _Versions) -> _Versions:
    """The versions whose result is in range, or else the defaults."""
    return tuple(each for each in versions if not result_problem(each)) or (empty_section(section).cluster,)


def _misfit(qos: Strategy, system: Strategy, annotated: bandwidth.Exact | None) -> str:
    return fit_problem(qos, bandwidth.configured_total(system) if annotated is None else annotated)


def _fitting(sound: Mapping[Section, _Versions], annotated: bandwidth.Exact | None) -> dict[Section, Strategy]:
    """The newest pair whose rates fit, believing a new total before new rates.

    With none, as when an annotation lowers the total, the node keeps the newest and its agent scales the floors down.
    """
    for system, qos in product(sound[sections.SYSTEM], sound[sections.QOS]):
        if not _misfit(qos, system, annotated):
            return {sections.QOS: qos, sections.SYSTEM: system}
    return {}
