"""Constraints between pods: required affinity and anti-affinity, and hard topology spread.

Moves are judged one after another, each with the earlier ones made. For anti-affinity a moved pod counts in both
places, because it may still be terminating in the old one when the next replacement is scheduled.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from cotenant.balancing.fit.node_masks import NodeMasks
from cotenant.balancing.fit.residents import Residents
from cotenant.balancing.indexes import PodIndex, SelectorIndex
from cotenant.balancing.loads import Indexes, Mask
from cotenant.model.placement import PodTerm, Spread
from cotenant.model.pod import Pod
from cotenant.model.selectors import Labels, Selector, equalities

_NAME_LABEL = "kubernetes.io/metadata.name"


class _Crowd:
    """Some pods, and the nodes that they were on when the round began."""

    def __init__(self, pods: Iterable[Pod], index: Mapping[str, int]) -> None:
        homes = {pod.key: index[pod.node] for pod in pods}
        self.keys = sorted(homes)
        self.position = {key: at for at, key in enumerate(self.keys)}
        self.nodes: Indexes = np.array([homes[key] for key in self.keys], dtype=np.intp)


class Topology:
    def __init__(
        self, residents: Residents, index: Mapping[str, int], masks: NodeMasks, namespaces: Mapping[str, Labels]
    ) -> None:
        self._pods, self._index, self._masks, self._namespaces = residents.pods, index, masks, namespaces
        self._moved: dict[str, int | None] = {}
        self._anchors: dict[str, list[str]] = {}  # for each moved pod, the pods that it was sent to join
        self._pinned: Counter[str] = Counter()
        self._crowds: dict[Hashable, _Crowd] = {}
        self._holders: dict[tuple[PodTerm, str], list[Pod]] = {}
        for _, pod in residents.where(lambda spec: spec.placement.pod_anti_affinity):
            for term in pod.spec.placement.pod_anti_affinity:
                self._holders.setdefault((term, pod.namespace), []).append(pod)
        self._repelling: SelectorIndex[tuple[PodTerm, str]] = SelectorIndex()
        for term, namespace in self._holders:
            if term.selector is not None:
                self._repelling.add(term.selector, (term, namespace))

    def doubt(self, pod: Pod) -> str | None:
        placement = pod.spec.placement
        for term in (*placement.pod_affinity, *placement.pod_anti_affinity):
            if _reads_namespace_labels(term) and not self._namespaces:
                return "its pod affinity selects namespaces by label, and no Namespace is in the input"
        return None

    def is_anchor(self, pod: Pod) -> bool:
        return self._pinned[pod.key] > 0

    def checks(self, pod: Pod) -> Iterator[tuple[str, Mask]]:
        placement = pod.spec.placement
        if placement.pod_affinity:
            yield "pod affinity", self._attracted(pod)
        for term in placement.pod_anti_affinity:
            yield "pod anti-affinity", self._clear_of(self._matching((term,), pod.namespace), term, pod)
        for term, namespace in self._repelling.matching(pod.labels):
            # Without the labels of the pod's namespace, another pod's term is taken to cover it.
            unknown = _reads_namespace_labels(term) and pod.namespace not in self._namespaces
            if unknown or self._covers(term, namespace, pod.namespace):
                holders = self._crowd(("holders", term, namespace), self._holders[term, namespace])
                yield "pod anti-affinity", self._clear_of(holders, term, pod)
        for spread in placement.spread:
            yield "topology spread", self._within_skew(spread, pod)

    def move(self, pod: Pod, target: int | None) -> None:
        self._moved[pod.key] = target
        if target is not None and (terms := pod.spec.placement.pod_affinity):
            crowd = self._matching(terms, pod.namespace)
            self._anchors[pod.key] = [key for term in terms if (key := self._companion(crowd, term, target))]
            self._pinned.update(self._anchors[pod.key])

    def undo(self, pod: Pod) -> None:
        del self._moved[pod.key]
        self._pinned.subtract(self._anchors.pop(pod.key, ()))

    def _attracted(self, pod: Pod) -> Mask:
        """The scheduler counts only pods that match every term, and lets the first of such a group go anywhere."""
        terms = pod.spec.placement.pod_affinity
        nodes = self._whereabouts(self._matching(terms, pod.namespace), pod)
        columns = [self._masks.label(term.topology_key) for term in terms]
        alone = not any(column.present[nodes].any() for column in columns)
        first = alone and all(self._matches(term, pod.namespace, pod) for term in terms)
        mask = self._masks.everywhere
        for column in columns:
            mask = mask & column.present & (first or column.among(column.of_node[nodes]))
        return mask

    def _companion(self, crowd: _Crowd, term: PodTerm, target: int) -> str | None:
        """A pod that is in the target's domain already. One that is moving there needs no holding in place."""
        domains = self._masks.label(term.topology_key).of_node
        nearby = (crowd.keys[at] for at in np.flatnonzero(domains[crowd.nodes] == domains[target]))
        return next((key for key in nearby if key not in self._moved), None)

    def _clear_of(self, crowd: _Crowd, term: PodTerm, pod: Pod) -> Mask:
        column = self._masks.label(term.topology_key)
        return ~(column.present & column.among(column.of_node[self._whereabouts(crowd, pod, both_ends=True)]))

    def _within_skew(self, spread: Spread, pod: Pod) -> Mask:
        placement, masks = pod.spec.placement, self._masks
        column, counted = masks.label(spread.topology_key), masks.everywhere
        for each in placement.spread:
            counted = counted & masks.label(each.topology_key).present
        if spread.honours_node_affinity:
            counted = counted & masks.wanted_by(placement)
        if spread.honours_taints:
            counted = counted & masks.tolerated_by(placement.tolerations)
        selector = _spread_selector(spread, pod)
        peers = self._peers(selector, pod.namespace)
        nodes = self._whereabouts(self._crowd(("spread", selector, pod.namespace), peers), pod)
        counts = np.bincount(column.of_node[nodes[counted[nodes]]], minlength=len(column.numbers))
        domains = np.flatnonzero(np.bincount(column.of_node[counted]))
        fewest = counts[domains].min() if len(domains) >= max(spread.min_domains, 1) else 0
        itself = selector is not None and selector.matches(pod.labels)
        within: Mask = counts[column.of_node] + itself - fewest <= spread.max_skew
        return column.present & within

    def _peers(self, selector: Selector | None, namespace: str) -> Iterator[Pod]:
        if selector is not None and selector.requirements:
            yield from (pod for pod in self._by_label.matching(namespace, selector) if not pod.terminating)

    def _whereabouts(self, crowd: _Crowd, without: Pod, *, both_ends: bool = False) -> Indexes:
        """The node of each of the crowd's other pods, after the moves so far."""
        moved = crowd.position.keys() & self._moved.keys()
        gone = [without.key, *(() if both_ends else moved)]
        stayed = np.delete(crowd.nodes, [crowd.position[key] for key in gone if key in crowd.position])
        arrived = [target for key in moved if key != without.key and (target := self._moved[key]) is not None]
        return np.concatenate((stayed, np.array(arrived, dtype=np.intp)))

    def _matching(self, terms: tuple[PodTerm, ...], namespace: str) -> _Crowd:
        def pods() -> Iterator[Pod]:
            first = terms[0]
            for other in self._by_label.by_namespace:
                if first.selector is not None and self._covers(first, namespace, other):
                    found = self._by_label.matching(other, first.selector)
                    yield from (pod for pod in found if all(self._matches(t, namespace, pod) for t in terms[1:]))

        return self._crowd((terms, namespace), pods())

    def _crowd(self, key: Hashable, pods: Iterable[Pod]) -> _Crowd:
        if key not in self._crowds:
            self._crowds[key] = _Crowd(pods, self._index)
        return self._crowds[key]

    def _matches(self, term: PodTerm, home: str, pod: Pod) -> bool:
        selected = term.selector is not None and term.selector.matches(pod.labels)
        return selected and self._covers(term, home, pod.namespace)

    def _covers(self, term: PodTerm, home: str, namespace: str) -> bool:
        if term.namespace_selector is None:
            return namespace in (term.namespaces or (home,))
        labels = self._namespaces.get(namespace) or {_NAME_LABEL: namespace}
        return namespace in term.namespaces or term.namespace_selector.matches(labels)

    @cached_property
    def _by_label(self) -> PodIndex:
        return PodIndex(self._pods)


def _reads_namespace_labels(term: PodTerm) -> bool:
    selector = term.namespace_selector
    return selector is not None and any(requirement.key != _NAME_LABEL for requirement in selector.requirements)


def _spread_selector(spread: Spread, pod: Pod) -> Selector | None:
    if spread.selector is None:
        return None
    own = {key: pod.labels[key] for key in spread.match_label_keys if key in pod.labels}
    return Selector(spread.selector.requirements + equalities(own))
