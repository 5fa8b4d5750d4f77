"""One AdminQoSConfiguration, and the rules that it can break on its own."""

import re
from dataclasses import dataclass, field
from enum import IntEnum

from cotenant.dialects.katalyst.content_rules import content_findings
from cotenant.dialects.katalyst.documents import Document, content_hash, key_of, read_spec
from cotenant.dialects.katalyst.settings import ADMIN_QOS_SPEC
from cotenant.model.errors import BadValueError, quoted
from cotenant.model.findings import FieldPath, Finding, Manifest, format_path, has_errors
from cotenant.model.selectors import Selector, parse_selector
from cotenant.model.times import parse_duration, parse_time

SELECTOR = ("spec", "nodeLabelSelector")
PRIORITY = ("spec", "priority")
NODE_NAMES = ("spec", "ephemeralSelector", "nodeNames")
DURATION = ("spec", "ephemeralSelector", "lastDuration")
CANARY = ("spec", "updateStrategy", "rollingUpdate", "canary")
_PERCENT = re.compile(r"(100|[1-9]?[0-9])%")


class Level(IntEnum):
    UNREADABLE = 0  # it is not known which nodes are meant
    GLOBAL = 1
    SELECTOR = 2
    NODE_NAMES = 3


@dataclass
class Config:
    manifest: Manifest
    findings: list[Finding]
    document: Document  # spec.config
    hash: str
    priority: int
    node_names: frozenset[str]
    paused: bool
    canary: int | str | None
    level: Level = Level.UNREADABLE
    selector: Selector | None = None
    expires: float | None = None
    ignored: bool = False  # its lastDuration does not parse, so nobody knows whether it is still meant to hold
    rivals: set[str] = field(default_factory=set)  # the configs that claim the same nodes

    @property
    def key(self) -> str:
        return key_of(self.manifest)

    @property
    def valid(self) -> bool:
        return not has_errors(self.findings)

    @property
    def rank(self) -> tuple[int, int]:
        return self.level, self.priority if self.level is Level.SELECTOR else 0

    def canary_size(self, nodes: int) -> int:
        if isinstance(self.canary, str):
            return nodes * int(self.canary[:-1]) // 100 if _PERCENT.fullmatch(self.canary) else 0
        return nodes if self.canary is None else max(0, min(self.canary, nodes))

    def refuse(self, rule: str, path: FieldPath, message: str) -> None:
        self.findings.append(self.manifest.error(rule, path, message))

    def is_faulty_at(self, path: FieldPath) -> bool:
        """Whether there is an error at this path, inside it, or at one of its parents."""
        here = format_path(path)
        errors = (finding.path for finding in self.findings if finding.severity == "error")
        return any(f"{here}.".startswith(f"{error}.") or error.startswith(f"{here}[") for error in errors)


def read_config(manifest: Manifest, now: float) -> Config:
    spec, findings = read_spec(manifest, ADMIN_QOS_SPEC)
    ephemeral = spec.get("ephemeralSelector", {})
    config = Config(
        manifest,
        findings + content_findings(manifest, spec),
        document=spec.get("config", {}),
        hash=content_hash(spec.get("config", {})),
        priority=spec.get("priority", 0),
        node_names=frozenset(filter(None, ephemeral.get("nodeNames", ()))),
        paused=spec.get("paused", False),
        canary=spec.get("updateStrategy", {}).get("rollingUpdate", {}).get("canary"),
    )
    selector, duration = spec.get("nodeLabelSelector", ""), ephemeral.get("lastDuration")
    if not any(map(config.is_faulty_at, (SELECTOR, PRIORITY, NODE_NAMES))):
        _read_target(config, selector, bool(ephemeral.get("nodeNames")))
    if duration is not None:
        _read_duration(config, duration, now)
    _check_combination(config, bool(selector), duration is not None)
    if isinstance(config.canary, str) and not _PERCENT.fullmatch(config.canary):
        message = f"{quoted(config.canary)} is neither a count, written without quotes, nor a percentage up to 100%"
        config.refuse("out-of-range", CANARY, message)
    return config


def _read_target(config: Config, selector: str, has_names: bool) -> None:
    if selector:
        try:
            config.selector = parse_selector(selector)
            config.level = Level.SELECTOR
        except BadValueError as error:
            config.refuse("bad-selector", SELECTOR, str(error))
    if has_names:
        config.level = Level.NODE_NAMES
    elif not selector:
        config.level = Level.GLOBAL


def _read_duration(config: Config, duration: str, now: float) -> None:
    try:
        seconds = parse_duration(duration)
    except BadValueError as error:
        config.ignored = True
        config.refuse("bad-duration", DURATION, f"{error}. As it is, no node gets this config")
        return
    created = config.manifest.metadata.get("creationTimestamp")
    try:
        # A manifest that was never stored would be created now.
        config.expires = (parse_time(str(created)) if created else now) + seconds
    except BadValueError as error:
        config.refuse("wrong-type", ("metadata", "creationTimestamp"), str(error))


def _check_combination(config: Config, has_selector: bool, has_duration: bool) -> None:
    if config.level is Level.NODE_NAMES:
        if has_selector:
            config.refuse("selector-and-names", SELECTOR, "a config has a selector or node names, never both")
        if not has_duration and not config.is_faulty_at(DURATION):
            config.refuse("missing-duration", NODE_NAMES, "node names need a lastDuration beside them, such as 2h")
    elif has_duration and not config.is_faulty_at(NODE_NAMES):
        message = "only a config with nodeNames can expire; add them, or remove lastDuration"
        config.refuse("misplaced-duration", DURATION, message)
