"""Waiting for a condition, here and in tests/http, which has no SDK installed."""

import time

PATIENCE = 120


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value
