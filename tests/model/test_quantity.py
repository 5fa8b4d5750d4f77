import contextlib
import json
import math
import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.model.errors import BadValueError
from cotenant.model.quantity import MAX_AMOUNT, amount, format_amount, parse_quantity, to_quantity
from tests.manifests.files import offline_kubectl

SUFFIXES = ["", "n", "u", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "e3", "E2", "e-2"]


@pytest.mark.parametrize(
    ("resource", "written", "expected"),
    [
        ("cpu", "500m", 500),
        ("cpu", 2, 2000),
        ("cpu", 0.1, 100),
        ("cpu", "1.005", 1005),
        ("cpu", "123456789n", 124),
        ("cpu", "1u", 1),
        ("cpu", " 1 ", 1000),
        ("memory", "1.5Gi", 1610612736),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "100m", 1),
        ("memory", "+.5k", 500),
        ("memory", "-1.5", -2),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "100Ei", MAX_AMOUNT),
    ],
)
def test_a_quantity_counts_as_the_scheduler_counts_it(resource, written, expected):
    assert amount(resource, written) == expected


@pytest.mark.parametrize("written", ["", "1K", "1GB", "1 Gi", "1,5", "Gi", "1e", "1e3Mi", "0x10", "nan", "1\n2", "٣"])
def test_what_kubernetes_refuses_is_not_a_quantity(written):
    with pytest.raises(BadValueError, match="is not a quantity"):
        amount("memory", written)


@pytest.mark.parametrize("written", ["1e101", "1e-101", "1e999999999999", "9" * 200])
def test_an_absurd_quantity_is_refused_without_being_computed(written):
    with pytest.raises(BadValueError):
        parse_quantity(written)


def test_kubectl_respells_quantities_without_changing_our_amount():
    rng = random.Random(1)
    written = [f"{rng.randrange(1, 999)}{rng.choice(['', '.', '.5', '.125'])}{suffix}" for suffix in SUFFIXES * 10]
    containers = [{"name": f"c{n}", "resources": {"limits": {"cpu": text}}} for n, text in enumerate(written)]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": containers}}
    typed = json.loads(offline_kubectl(json.dumps(pod), "set", "env", "A=b").stdout)
    respelt = [container["resources"]["limits"]["cpu"] for container in typed["spec"]["containers"]]
    assert respelt != written
    assert [amount("cpu", text) for text in respelt] == [amount("cpu", text) for text in written]


@given(st.integers(0, 10**12), st.sampled_from(SUFFIXES))
def test_the_quick_path_for_whole_numbers_is_exact(number, suffix):
    text = f"{number}{suffix}"
    assert amount("cpu", text) == min(math.ceil(parse_quantity(text) * 1000), MAX_AMOUNT)


@given(st.sampled_from(["cpu", "memory"]), st.integers(-MAX_AMOUNT, MAX_AMOUNT))
def test_an_amount_that_we_write_reads_back(resource, value):
    assert amount(resource, to_quantity(resource, value)) == value


def test_any_text_is_a_quantity_or_a_clear_refusal():
    rng, parsed = random.Random(2), []
    for _ in range(5000):
        with contextlib.suppress(BadValueError):
            parsed.append(parse_quantity("".join(rng.choices("0019.+-eEiKMmn _", k=rng.randrange(8)))))
    assert {type(value) for value in parsed} == {Fraction}


def test_amounts_are_shown_in_units_that_people_use():
    assert [format_amount("cpu", 1500), format_amount("memory", 3 * 2**29)] == ["1.5 cores", "1.5 GiB"]
