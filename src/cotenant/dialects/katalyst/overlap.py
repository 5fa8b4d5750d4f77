"""Configs that could claim the same node. This is judged from their text, so it holds for nodes yet to join."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from cotenant.dialects.katalyst.config import NODE_NAMES, SELECTOR, Config, Level
from cotenant.dialects.katalyst.registrations import AllowedKeys
from cotenant.model.errors import quoted
from cotenant.model.findings import listed
from cotenant.model.selectors import Selector

_Values = dict[str, tuple[set[str], set[str]]]  # by label key: the wanted values, and the excluded ones


def refuse_overlaps(configs: Sequence[Config], allowed: AllowedKeys | None) -> None:
    """Both sides of a conflict become invalid. With `allowed` None, any key may tell two selectors apart."""
    everywhere = [config for config in configs if config.level is Level.GLOBAL]
    for config, others in _rivals(combinations(everywhere, 2), configs):
        message = f"{listed(others)} also has no selector, and only one config may cover all nodes; give one a selector"
        config.refuse("overlap", ("spec",), message)

    by_node = defaultdict(list)
    for config in configs:
        for name in config.node_names:
            by_node[name].append(config)
    for config, others in _rivals((pair for same in by_node.values() for pair in combinations(same, 2)), configs):
        shared = listed(quoted(name) for name in sorted(config.node_names) if len(by_node[name]) > 1)
        config.refuse("overlap", NODE_NAMES, f"{listed(others)} also names {shared}; a node can have one override")

    selectors = {config.key: config.selector for config in configs}
    for config, others in _rivals(_overlapping_selectors(configs, allowed), configs):
        message = (
            f"at priority {config.priority}, {quoted(str(config.selector))} overlaps "
            f"{listed(f'{other} ({selectors[other]})' for other in others)}; "
            "give them different priorities, or different values of one allowed key"
        )
        config.refuse("overlap", SELECTOR, message)


def _rivals(pairs: Iterable[tuple[Config, Config]], configs: Sequence[Config]) -> Iterator[tuple[Config, list[str]]]:
    rivals = defaultdict(set)
    for one, other in pairs:
        rivals[one.key].add(other.key)
        rivals[other.key].add(one.key)
    for config in configs:
        if others := rivals.get(config.key):
            config.rivals |= others
            yield config, sorted(others)


def _overlapping_selectors(configs: Iterable[Config], allowed: AllowedKeys | None) -> Iterator[tuple[Config, Config]]:
    by_priority = defaultdict(list)
    for config in configs:
        if config.selector is not None:
            keys = None if allowed is None else allowed.get(config.priority, frozenset())
            by_priority[config.priority].append((config, _values(config.selector, keys)))
    for peers in by_priority.values():
        for (one, ours), (other, theirs) in combinations(peers, 2):
            if not any(_separates(*ours[key], *theirs[key]) for key in ours if key in theirs):
                yield one, other


def _values(selector: Selector, keys: frozenset[str] | None) -> _Values:
    """Only for keys that are tested by value alone; as in Katalyst, any other term hides the whole key."""
    hidden = {term.key for term in selector.requirements if term.operator not in ("In", "NotIn")}
    values: _Values = {}
    for term in selector.requirements:
        if term.key not in hidden and (keys is None or term.key in keys):
            wanted, excluded = values.setdefault(term.key, (set(), set()))
            (wanted if term.operator == "In" else excluded).update(term.values)
    return values


def _separates(wanted: set[str], excluded: set[str], other_wanted: set[str], other_excluded: set[str]) -> bool:
    return (
        bool(wanted or other_wanted)
        and wanted.isdisjoint(other_wanted)
        and (not excluded or other_wanted <= excluded)
        and (not other_excluded or wanted <= other_excluded)
    )
