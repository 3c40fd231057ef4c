"""Refuse a bad argument of `play`, `record` or `Recorder`."""

from __future__ import annotations

import numbers

from ..errors import BridgeError


def require_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise bad_option(name, f"is {value!r}.", f"Give a whole number from {least} up.")


def bad_option(name: str, problem: str, fix: str) -> BridgeError:
    return BridgeError(f"{name} {problem}", "bad-option", place=name, fix=fix)
