"""Read a pickle as data. Nothing that the file names is imported or called.

Python's own unpickler is not used even with `find_class` overridden: it lets the file size the memo, hash endlessly
nested keys and call `__setstate__` on numpy's objects, each of which can exhaust or corrupt memory.
"""

from __future__ import annotations

import io
import pickletools
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from ..errors import BridgeError, LimitError, ModelError
from ..text import plain
from . import pickled_arrays
from .pickled_arrays import StandIn

__all__ = ["StandIn", "read_pickle", "read_pickle_from"]

PICKLE_STEPS = 500_000  # instructions in one pickle; a checkpoint takes about 30 for each tensor

Known = Mapping[tuple[str, str], Any]
_NOTHING: Known = MappingProxyType({})

_LITERALS = {"INT", "LONG", "LONG1", "LONG4", "BININT", "BININT1", "BININT2", "FLOAT", "BINFLOAT", "BYTEARRAY8"}
_LITERALS |= {"STRING", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"}
_LITERALS |= {"UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}


def read_pickle(
    data: bytes, name: str, known: Known = _NOTHING, persistent_load: Callable[[Any], Any] | None = None
) -> Any:
    """The pickle's containers, numbers, text and numpy or JAX arrays (read-only), with `StandIn` for everything else.

    `known` maps (module, name) to what stands for that global. It is called with the file's arguments, so it must
    distrust them. The result may hold cycles, or one part many times: walk it with a bound, and never print it.
    """
    return read_pickle_from(io.BytesIO(data), name, known, persistent_load)


def read_pickle_from(
    stream: io.BytesIO, name: str, known: Known = _NOTHING, persistent_load: Callable[[Any], Any] | None = None
) -> Any:
    """As `read_pickle`, leaving `stream` just past the pickle, for files that hold several in a row."""
    start = stream.tell()
    machine = _Machine(known, persistent_load, size=stream.seek(0, io.SEEK_END) - start)
    stream.seek(start)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # damaged text makes Python warn of bad escapes
            for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
                if count > PICKLE_STEPS:
                    raise LimitError(
                        f"{plain(name)} is a pickle of more than {PICKLE_STEPS:,} steps, which is the limit. "
                        "Save the policy alone, without replay buffers or logs."
                    )
                machine.step(opcode.name, argument)
        return machine.stack.pop()
    except (BridgeError, MemoryError):
        raise
    except Exception as error:  # a damaged pickle can fail in any way, here or in a `known` function
        raise ModelError(
            f"{plain(name)} is not a pickle that can be read: it is cut short, damaged or another kind of file "
            f"({plain(str(error)[:100])}). Copy or save it again."
        ) from None


class _Machine:
    """Pickle's stack machine."""

    def __init__(self, known: Known, persistent_load: Callable[[Any], Any] | None, size: int) -> None:
        self.stack: list[Any] = []
        self._outer: list[list[Any]] = []  # the stacks below each mark
        self._memo: dict[int, Any] = {}
        self._replaced: dict[StandIn, Any] = {}  # arrays and dtypes are remembered before their contents are known
        self._known, self._persistent_load = known, persistent_load
        self._copy_budget = size  # the memo lets a small file ask for the same copy again and again

    def step(self, code: str, argument: Any) -> None:
        if code in _LITERALS:
            self.stack.append(argument)
        elif code in _CONSTANTS:
            self.stack.append(_CONSTANTS[code])
        elif code in _EMPTY:
            self.stack.append(_EMPTY[code]())
        elif not (self._move(code, argument) or self._collect(code) or self._construct(code, argument)):
            raise ValueError(f"the instruction {code} is not supported")

    def _move(self, code: str, argument: Any) -> bool:
        match code:
            case "MEMOIZE":
                self._memo[len(self._memo)] = self.stack[-1]
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[_key(argument)] = self.stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                value = self._memo[argument]
                self.stack.append(self._replaced.get(value, value) if isinstance(value, StandIn) else value)
            case "MARK":
                self._outer.append(self.stack)
                self.stack = []
            case "POP" if self.stack:
                self.stack.pop()
            case "POP" | "POP_MARK":
                self._take()
            case "DUP":
                self.stack.append(self.stack[-1])
            case _:
                return code in ("PROTO", "FRAME", "STOP")
        return True

    def _collect(self, code: str) -> bool:
        match code:
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                self._push(tuple(self._take(int(code[-1]))))
            case "TUPLE":
                self._push(tuple(self._take()))
            case "LIST":
                self._push(self._take())
            case "DICT":
                self._push(_pairs(self._take()))
            case "FROZENSET":
                self._push(frozenset(map(_key, self._take())))
            case "APPEND" | "APPENDS":
                values = self._take(1 if code == "APPEND" else None)
                self._contents(list).extend(values)
            case "SETITEM" | "SETITEMS":
                values = self._take(2 if code == "SETITEM" else None)
                self._contents(dict).update(_pairs(values))
            case "ADDITEMS":
                values = self._take()
                self._contents(set).update(map(_key, values))
            case _:
                return False
        return True

    def _construct(self, code: str, argument: Any) -> bool:
        match code:
            case "GLOBAL":
                self._push(self._global(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                self._push(self._global(*self._take(2)))
            case "REDUCE" | "NEWOBJ":
                self._push(self._call(*self._take(2)))
            case "NEWOBJ_EX":
                self._push(self._call(*self._take(3)[:2]))
            case "BUILD":
                self._push(self._build(*self._take(2)))
            case "BINPERSID" if self._persistent_load:
                self._push(self._persistent_load(self.stack.pop()))
            case _:
                return False
        return True

    def _push(self, value: Any) -> None:
        """Unlike `self.stack.append`, looks the stack up after `_take` may have changed it."""
        self.stack.append(value)

    def _take(self, count: int | None = None) -> list[Any]:
        """The top `count` values, or all since the last mark."""
        if count is not None:
            return [self.stack.pop() for _ in range(count)][::-1]
        values, self.stack = self.stack, self._outer.pop()
        return values

    def _contents(self, kind: type) -> Any:
        target = self.stack[-1]
        if isinstance(target, StandIn):
            target = target.entries if kind is dict else target.items
        if not isinstance(target, kind):
            raise ValueError(f"expected a {kind.__name__}")
        return target

    def _global(self, module: Any, name: Any) -> Any:
        if not (isinstance(module, str) and isinstance(name, str)) or len(module) + len(name) > 500:
            raise ValueError("a class has no proper name")
        return self._known[module, name] if (module, name) in self._known else StandIn(f"{module}.{name}")

    def _call(self, function: Any, args: Any) -> Any:
        if not isinstance(args, tuple):
            raise ValueError("a call has no arguments")
        if any(function is value for value in self._known.values()):
            return function(*args)
        if not isinstance(function, StandIn):
            raise ValueError("data is called like a function")
        match function.name, args:
            case "collections.OrderedDict", ():
                return OrderedDict()
            case "collections.OrderedDict", (list(pairs),):  # as Python 2 wrote it
                self._spend(len(pairs))
                return OrderedDict((_key(key), value) for key, value in pairs)
            case "_codecs.encode", (str(text), "latin1"):  # bytes, before protocol 3
                self._spend(len(text))
                return text.encode("latin1")
            case "builtins.bytes" | "__builtin__.bytes", ():
                return b""
            case "copyreg._reconstructor" | "copy_reg._reconstructor", (StandIn() as cls, _, _):
                return StandIn(cls.name)
        return pickled_arrays.call(StandIn(function.name, args))

    def _build(self, target: Any, state: Any) -> Any:
        if not isinstance(target, StandIn):
            return target  # an OrderedDict's attributes, such as torch's _metadata, are not kept
        target.state = state
        result = self._replaced[target] = pickled_arrays.finish(target)
        return result

    def _spend(self, amount: int) -> None:
        self._copy_budget -= amount
        if self._copy_budget < 0:
            raise ValueError("it expands to more than its own size")


def _pairs(values: list[Any]) -> dict[Any, Any]:
    return dict(zip(map(_key, values[::2]), values[1::2], strict=True))


def _key(value: Any, depth: int = 0) -> Any:
    """`value`, if it is quick to hash."""
    if isinstance(value, (tuple, frozenset)):
        if depth > 1 or len(value) > 8:
            raise ValueError("a dictionary key is too large")
        for part in value:
            _key(part, depth + 1)
    elif isinstance(value, int) and value.bit_length() > 64:
        raise ValueError("a dictionary key is too large")
    return value
