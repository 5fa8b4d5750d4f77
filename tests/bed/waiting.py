"""Polling, in place of fixed sleeps."""

import time

from tests.bed.errors import ApiError


def eventually(check, what=None, *, timeout=60, interval=0.05):
    """Poll until `check` returns something true, and return that.

    A failed assertion, a missing key or file, an API error or a refused connection means "not yet".
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            last = check()
            if last:
                return last
        except (AssertionError, LookupError, OSError, ApiError) as error:
            last = error
        if time.monotonic() > deadline:
            cause = last if isinstance(last, Exception) else None
            raise AssertionError(f"waited {timeout} s for {what or _place(check)}; last saw {last!r}") from cause
        time.sleep(interval)
        interval = min(interval * 1.2, max(interval, 0.25))


def eventually_equal(read, expected, what=None, **options):
    """Poll until `read` returns `expected`; a failure shows what it returned."""

    def check():
        value = read()
        assert value == expected, f"{value!r} != {expected!r}"
        return True

    eventually(check, what or _place(read), **options)


def consistently(check, what=None, *, seconds=1.0, interval=0.1):
    """Fail if `check` returns something false at any time in the period."""
    deadline = time.monotonic() + seconds
    while True:
        assert check(), f"stopped holding: {what or _place(check)}"
        if time.monotonic() > deadline:
            return
        time.sleep(interval)


def _place(function):
    code = getattr(function, "__code__", None)
    return f"the check at {code.co_filename}:{code.co_firstlineno}" if code else repr(function)
