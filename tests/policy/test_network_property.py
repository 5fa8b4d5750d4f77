"""Random network policies against a plain, node-by-node reading of the rules that shares no code with them."""

import random
from collections import Counter

from cotenant.model.findings import Manifest, has_errors
from cotenant.policy.admission import review
from cotenant.policy.resolve import resolve_policy
from tests.policy.objects import BANDWIDTH, NOW, config_map, fleet_of, node

CLASSES, REQUESTS = ("lsrClass", "lsClass", "beClass"), ("ingressRequest", "egressRequest")


def random_qos(rng, absolute):
    def block():
        fields = {"enable": rng.random() < 0.8} if rng.random() < 0.8 else {}
        for name in REQUESTS:
            if rng.random() < 0.6:
                fields[name] = f"{rng.randint(0, 5)}G" if absolute != (rng.random() < 0.02) else rng.randint(0, 55)
        return fields

    return {name: {"networkQOS": block()} for name in CLASSES if rng.random() < 0.7}


def random_section(rng, key, strategy):
    """Entries on one key with different values, so that selectors are never what is wrong."""
    selectors = [
        {"matchLabels": {key: "a"}},
        {"matchExpressions": [{"key": key, "operator": "In", "values": ["b", "c"]}]},
    ]
    entries = [{"nodeSelector": selector, **strategy()} for selector in selectors if rng.random() < 0.7]
    return {"clusterStrategy": strategy(), "nodeStrategies": entries}


def own_entry(section, key, labels):
    for entry in section["nodeStrategies"]:
        if labels[key] in (["a"] if "matchLabels" in entry["nodeSelector"] else ["b", "c"]):
            return entry
    return section["clusterStrategy"]


def number(rate):
    return int(rate[:-1]) if isinstance(rate, str) else rate


def fits(blocks, gigabits):
    kinds = {type(block[name]) for block in blocks for name in REQUESTS if number(block.get(name, 0))}
    room = 100 if kinds == {int} else gigabits or float("inf")
    return len(kinds) < 2 and all(sum(number(block.get(name, 0)) for block in blocks) <= room for name in REQUESTS)


def holds_on(qos, system, labels, annotation):
    def block(strategy, name):
        return strategy.get(name, {}).get("networkQOS", {})

    totals = system["clusterStrategy"] | own_entry(system, "nic", labels)
    gigabits = number(annotation or totals.get("totalNetworkBandwidth", 0))
    own = own_entry(qos, "pool", labels)
    merged = [block(qos["clusterStrategy"], name) | block(own, name) for name in CLASSES]
    return fits([block(own, name) for name in CLASSES], gigabits) and fits(
        [b for b in merged if b.get("enable")], gigabits
    )


def random_case(rng):
    absolute = rng.random() < 0.7
    qos = random_section(rng, "pool", lambda: random_qos(rng, absolute))
    system = random_section(
        rng, "nic", lambda: {"totalNetworkBandwidth": f"{rng.randint(0, 14)}G"} if rng.random() < 0.8 else {}
    )
    # One node for every pair of labels, so that no sample nodes come into the verdict.
    nodes = [
        ({"pool": p, "nic": n}, f"{rng.randint(0, 14)}G" if rng.random() < 0.05 else None)
        for p in "abcd"
        for n in "abcd"
    ]
    return qos, system, nodes


def oversubscribed(network):
    for way in ("ingress", "egress"):
        rates = [getattr(each, way).request for each in network.classes if getattr(each, way).request]
        if sum(rate.percent or 0 for rate in rates) > 100:
            return True
        if sum(rate.bits_per_second or 0 for rate in rates) > (network.total_bits_per_second or float("inf")):
            return True
    return False


def test_a_policy_is_admitted_exactly_when_it_oversubscribes_no_node():
    verdicts = Counter()
    for seed in range(400):
        qos, system, nodes = random_case(random.Random(seed))
        fleet = fleet_of(
            *(node(f"n{i}", rate and {BANDWIDTH: rate}, **labels) for i, (labels, rate) in enumerate(nodes))
        )
        policy = Manifest(config_map(qos=qos, system=system))
        admitted = not has_errors(review("CREATE", policy, None, [], fleet, NOW))
        assert admitted == all(holds_on(qos, system, *each) for each in nodes), f"seed {seed}"
        verdicts[admitted] += 1

        resolution = resolve_policy([policy], fleet, NOW)
        networks = [outcome.spec.settings.network for outcome in set(resolution.nodes.values())]
        assert not any(map(oversubscribed, filter(None, networks))), f"seed {seed}"
        assert not (admitted and resolution.held()), f"seed {seed}"
    assert min(verdicts[True], verdicts[False]) > 80
