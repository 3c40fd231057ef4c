"""Read a pickle as data. Nothing that the file names is imported or called.

Python's unpickler is given stand-in classes, which only record what the file asks for. Arrays are made from those
records afterwards, so the file never gets hold of a numpy object.
"""

from __future__ import annotations

import io
import pickle
import pickletools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import limits
from ..errors import BridgeError, LimitError, ModelError
from ..text import plain, reason

PERSISTENT_ID = "persistent id"  # the key in `known` for objects that the file keeps outside the pickle

_LARGEST_KEY = 100  # values in one dictionary key
_KEYS = dict.fromkeys(("SETITEM", "SETITEMS"), slice(1, None, 2)) | {"DICT": slice(0, None, 2)}
_KEYS |= {"ADDITEMS": slice(1, None), "FROZENSET": slice(None)}  # which of an instruction's operands are hashed
_SAME_OBJECT = ("APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD", "DUP", "READONLY_BUFFER")


@dataclass(eq=False)
class StandIn:
    """Stands for a class, a function, or the result of calling one. `name` is "module.qualified_name"."""

    name: str
    args: tuple[Any, ...] = field(default=(), repr=False)
    state: Any = field(default=None, repr=False)
    entries: dict[Any, Any] = field(default_factory=dict, repr=False)  # of a subclass of dict

    @property
    def fields(self) -> dict[Any, Any]:
        """The object's attributes. They are empty if its state is not a dictionary."""
        return self.state if isinstance(self.state, dict) else {}


class DictWithState(dict[Any, Any]):
    """An OrderedDict that was saved with attributes, as torch's state dicts are."""

    state: dict[Any, Any]


def pickle_end(data: bytes, start: int, name: str) -> int:
    """Where the pickle that begins at `start` ends, in a file that holds several. Raises ValueError if it does not."""
    stream = io.BytesIO(data)
    stream.seek(start)
    for _ in _instructions(stream, plain(name)):
        pass
    return stream.tell()


def read_pickle(
    data: bytes, name: str, known: Mapping[str, Callable[..., Any]] | None = None, names: list[str] | None = None
) -> Any:
    """The pickle's containers, numbers, text and numpy or JAX arrays, with a `StandIn` for everything else.

    `known` has functions to call in place of those that the file names. They must check their arguments.
    `names` gets every class and function that the file names, even one that leaves no trace in the result.
    The result may hold cycles, or one part many times, so walk it with a bound and never print it.
    """
    try:
        _check_keys(_instructions(io.BytesIO(data), plain(name)))
        recorded = _Unpickler(data, [] if names is None else names).load()
        return _Restorer(known or {}, len(data)).restore(recorded)
    except (BridgeError, MemoryError):
        raise
    except Exception as error:  # a damaged pickle can fail in any way, here or in a `known` function
        raise ModelError(
            f"{plain(name)} is not a pickle that can be read ({reason(error)}). "
            "It is cut short, damaged or another kind of file.",
            place=plain(name),
            fix="Copy or save the file again.",
        ) from None


def _instructions(stream: io.BytesIO, name: str) -> Iterator[tuple[pickletools.OpcodeInfo, Any]]:
    """Each instruction with its argument. Refuses those that the unpickler must not be given."""
    frame_end = 0
    argument: Any
    for count, (opcode, argument, start) in enumerate(pickletools.genops(stream)):
        if count > limits.PICKLE_STEPS:
            problem = f"{name} is a pickle of more than {limits.PICKLE_STEPS:,} steps, which is the limit."
            raise LimitError(problem, place=name, fix="Save the policy alone, without replay buffers or logs.")
        if opcode.name.endswith("PUT") and argument > limits.PICKLE_STEPS:  # the memo would grow to that size
            raise ValueError("an object's number is too large")
        if opcode.name.startswith("EXT"):  # these fetch real classes without asking `find_class`
            raise ValueError("extension codes are not supported")
        if (start or 0) < frame_end and (stream.tell() > frame_end or opcode.name == "FRAME"):
            raise ValueError("an instruction runs past its frame")  # the unpickler would read other bytes than these
        if opcode.name == "FRAME":
            frame_end = stream.tell() + argument
        yield opcode, argument


def _check_keys(instructions: Iterable[tuple[pickletools.OpcodeInfo, Any]]) -> None:
    """Refuse a huge dictionary key. A few bytes can describe a tuple that takes years to hash, or crashes Python."""
    sizes: list[int] = []  # of each value on the unpickler's stack, with 0 for a mark
    memo: dict[int, int] = {}
    for opcode, argument in instructions:
        if opcode.name == "MARK":
            sizes.append(0)
        elif opcode.name.endswith(("PUT", "MEMOIZE")):
            memo[len(memo) if argument is None else argument] = sizes[-1]
        elif opcode.name.endswith("GET"):
            sizes.append(memo.get(argument, 1))
        else:
            wanted, operands = opcode.stack_before, []
            if pickletools.markobject in wanted:
                wanted, operands = wanted[: wanted.index(pickletools.markobject)], list(iter(sizes.pop, 0))
            operands = [*operands, *(sizes.pop() for _ in wanted)][::-1]
            if opcode.name in _KEYS and max(operands[_KEYS[opcode.name]], default=0) >= _LARGEST_KEY:
                raise ValueError("a dictionary key is too large")
            own = _LARGEST_KEY if isinstance(argument, int) and argument.bit_length() > 64 else 1
            size = operands[0] if opcode.name in _SAME_OBJECT else min(own + sum(operands), _LARGEST_KEY)
            sizes += [size] * len(opcode.stack_after)


class _Recorder:
    """Records a call, and what the unpickler then does to its result. Each name in the file gets a subclass."""

    name = PERSISTENT_ID
    args: tuple[Any, ...] = ()
    state: Any = None
    entries: dict[Any, Any]

    def __new__(cls, /, *args: Any, **keywords: Any) -> Any:
        if len(args) + len(keywords) > 100:  # every call copies its arguments
            raise ValueError("a call has too many arguments")
        if cls.name.endswith((".getattr", "._make_skeleton_class")):  # how nested and local classes are saved
            return _NestedClass
        made = super().__new__(cls)
        made.args, made.entries = args, {}
        return made

    def __call__(self, *args: Any) -> Any:
        return type(self)(*args)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def extend(self, items: list[Any]) -> None:
        """No reader needs the items of a list's subclass."""


class _NestedClass(_Recorder):
    name = "nested class"


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, names: list[str]) -> None:
        super().__init__(io.BytesIO(data), encoding="latin1")
        self._classes: dict[str, type] = {}
        self._names = names

    def find_class(self, module: str, name: str) -> type:
        if len(module) + len(name) > 500 or len(self._classes) > 10_000:  # a class takes 2 KB
            raise ValueError("it names too many classes, or one with too long a name")
        if (name := f"{module}.{name}") not in self._classes:
            self._classes[name] = type("Recorder", (_Recorder,), {"name": name})
            self._names.append(name)
        return self._classes[name]

    def persistent_load(self, identity: Any) -> Any:
        match identity:
            case ("module", type() as cls, *_):  # before 1.6, torch saved each module's class with its source
                return cls
        return _Recorder(identity)


class _Restorer:
    """Copies what was unpickled, with an array, a dictionary or a `StandIn` in place of each record."""

    def __init__(self, known: Mapping[str, Callable[..., Any]], file_size: int) -> None:
        self._known, self._copy_budget = known, file_size
        self._done: dict[int, Any] = {}  # a container is entered before its contents, so that a cycle ends

    def restore(self, value: Any) -> Any:
        if (key := id(value)) in self._done:
            return self._done[key]
        if isinstance(value, tuple):
            self._done[key] = tuple(map(self.restore, value))
        elif isinstance(value, list):
            self._done.setdefault(key, []).extend(map(self.restore, value))
        elif isinstance(value, dict):
            pairs = zip(map(self.restore, value), map(self.restore, value.values()), strict=True)
            self._done.setdefault(key, {}).update(pairs)
        elif isinstance(value, type) and issubclass(value, _Recorder):
            self._done[key] = StandIn(value.name)
        elif isinstance(value, _Recorder):
            made = self._done[key] = StandIn(value.name)
            made.args, made.state, made.entries = map(self.restore, (value.args, value.state, value.entries))
            self._done[key] = self._known[made.name](*made.args) if made.name in self._known else self._value(made)
        return self._done.get(key, value)

    def _value(self, made: StandIn) -> Any:
        match made.name, made.args:
            case "collections.OrderedDict", () if made.fields:
                entries = DictWithState(made.entries)
                entries.state = made.fields
                return entries
            case "collections.OrderedDict", ():
                return made.entries
            case "collections.OrderedDict", (list(pairs),):  # as Python 2 wrote it
                self._spend(len(pairs))
                return {key: value for key, value in pairs if isinstance(key, str)}
            case "_codecs.encode", (str(text), "latin1"):  # bytes, before protocol 3
                self._spend(len(text))
                return text.encode("latin1")
            case "builtins.bytes" | "__builtin__.bytes", ():
                return b""
            case "copyreg._reconstructor" | "copy_reg._reconstructor", (StandIn() as cls, _, _):
                made.name, made.args = cls.name, ()
        return _numpy_value(made)

    def _spend(self, amount: int) -> None:
        self._copy_budget -= amount  # a small file can ask for the same copy again and again
        if self._copy_budget < 0:
            raise ValueError("it expands to more than its own size")


def _numpy_value(made: StandIn) -> Any:
    """The array, scalar or dtype that `made` stands for. An array of objects, text or records stays a stand-in."""
    match made.name.replace("numpy._core.", "numpy.core."), made.args, made.state:
        case "numpy.dtype", (str(code), *_), (_, "<" | ">" | "|" | "=" as order, None, None, None, *_):
            if re.fullmatch(r"b1|[iu][1248]|f[248]", code):
                return np.dtype(order + code)
        case "numpy.core.multiarray._reconstruct", _, (_, shape, np.dtype() as dtype, fortran, data):
            return _array(shape, dtype, bool(fortran), data)
        case "numpy.core.multiarray.scalar", (np.dtype() as dtype, data), _:
            return _array((), dtype, False, data)[()]
        case "numpy.core.numeric._frombuffer", (data, np.dtype() as dtype, shape, "C" | "F" as order), _:
            return _array(shape, dtype, order == "F", data)
        case "jax._src.array._reconstruct_array", (StandIn() as function, _, state, _), _:
            return _numpy_value(StandIn(function.name, state=state))
    return made


def _array(shape: Any, dtype: np.dtype, fortran: bool, data: Any) -> np.ndarray:
    """A view of the file's own bytes, so that it can never be larger than the file."""
    sound = isinstance(shape, tuple) and len(shape) <= 32 and all(isinstance(n, int) and n >= 0 for n in shape)
    if not sound or not isinstance(data, (bytes, bytearray)):
        raise ValueError("an array has no proper shape or data")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")
