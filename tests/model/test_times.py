import contextlib
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.model.errors import BadValueError
from cotenant.model.times import format_duration, format_time, parse_duration, parse_time


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("90s", 90),
        ("1h30m", 5400),
        ("1.5h", 5400),
        ("-2m", -120),
        ("1m1ms", 60.001),
        (".5s", 0.5),
        ("1µs", 1e-6),
    ],
)
def test_durations_are_read_as_go_reads_them(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "1", "1d", "1H", "1h 30m", "h", "1h-1m", ".s", "1s\n", "2562048h", "1s" * 100])
def test_what_go_refuses_is_not_a_duration(text):
    with pytest.raises(BadValueError):
        parse_duration(text)


@given(st.integers(-(10**12), 10**12))
def test_a_duration_that_we_write_reads_back(millis):
    assert parse_duration(format_duration(millis / 1000)) == millis / 1000


@pytest.mark.parametrize(
    "text", ["2026-01-01T00:00:00Z", "2026-01-01T02:00:00+02:00", "2026-01-01T00:00:00.000000001Z"]
)
def test_a_time_may_have_any_zone_and_nanoseconds(text):
    assert parse_time(text) == 1767225600


@pytest.mark.parametrize("text", ["", "2026-01-01", "2026-01-01T00:00:00", "2026-02-30T00:00:00Z", "yesterday"])
def test_a_time_without_a_zone_or_a_real_date_is_refused(text):
    with pytest.raises(BadValueError, match="RFC 3339"):
        parse_time(text)


@pytest.mark.parametrize("text", ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "9999-12-31T23:59:59Z"])
def test_a_time_that_we_write_reads_back_even_gos_zero_time(text):
    assert format_time(parse_time(text)) == text


def test_any_text_is_a_duration_or_a_clear_refusal():
    rng, parsed = random.Random(1), []
    for _ in range(5000):
        with contextlib.suppress(BadValueError):
            parsed.append(parse_duration("".join(rng.choices("0199.+-hmsnu", k=rng.randrange(9)))))
    assert {type(value) for value in parsed} == {float}
