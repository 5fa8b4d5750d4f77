"""The verdict on one Katalyst object that is being created or updated. A deletion is always allowed."""

from collections.abc import Iterable, Set

from msgspec.structs import replace

from cotenant.dialects.katalyst.config import Config
from cotenant.dialects.katalyst.configs import Catalog, read_configs
from cotenant.dialects.katalyst.documents import key_of
from cotenant.dialects.katalyst.registrations import Registration
from cotenant.model import kinds
from cotenant.model.findings import Finding, Manifest


def judge(manifest: Manifest, stored: Iterable[Manifest], now: float, old: Manifest | None = None) -> list[Finding]:
    """The findings of `check` that this change answers for, so that other bad objects never block a repair.

    Pass `old` on an update if the request has it, since a cache may be behind.
    """
    others = []
    for each in stored:
        if (each.kind, key_of(each)) != (manifest.kind, key_of(manifest)):
            others.append(each)
        elif old is None:
            old = each
    if old and old.body.get("spec") == manifest.body.get("spec"):
        return []  # a label, or the removal of a finalizer
    before = read_configs([*others, old] if old else others, now, assume_registered=False)
    after = read_configs([*others, manifest], now, assume_registered=False)
    findings = own_findings(manifest, before, after)
    if manifest.kind == kinds.KCC.name and after.registered == 1:
        findings += _stranded(before, after)
    return findings


def own_findings(manifest: Manifest, before: Catalog, after: Catalog, edited: Set[str] = frozenset()) -> list[Finding]:
    """An overlap that the edit inherits is only a warning. `edited` names the configs that change along with it."""
    was, now_is = _subject(before, manifest), _subject(after, manifest)
    findings = list(now_is.findings) if now_is else []
    # Between two configs that are both invalid already, an overlap takes nothing from any node.
    excused = set(before.invalid) - edited if key_of(manifest) in before.invalid else set()
    if was and now_is and now_is.rivals <= was.rivals | excused:
        return [replace(each, severity="warning") if each.rule == "overlap" else each for each in findings]
    return findings


def _subject(catalog: Catalog, manifest: Manifest) -> Config | Registration | None:
    subjects: list[Config | Registration] = [*catalog.registrations, *catalog.configs.values()]
    subjects += [*catalog.ignored, *catalog.expired]
    return next(
        (each for each in subjects if (each.manifest.kind, each.key) == (manifest.kind, key_of(manifest))), None
    )


def _stranded(before: Catalog, after: Catalog) -> list[Finding]:
    """What a new list of allowed keys does to stored configs. Only breaking one that was in force is refused."""
    in_force = set(before.configs) - set(before.invalid) if before.registered else set()
    return [
        finding if key in in_force else replace(finding, severity="warning")
        for key in after.invalid
        for finding in after.configs[key].findings
        if finding.severity == "error"
    ]
