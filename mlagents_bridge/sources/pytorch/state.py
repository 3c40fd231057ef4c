"""Turn the state that `forward` keeps in buffers and attributes into inputs and outputs, which become memory."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Mapping
from typing import Any

import torch

from ... import limits
from ...errors import BridgeError, ModelError
from ...text import listed, plain, quoted
from ..source import Notes
from . import probing
from .attributes import Attributes, Place, Snapshot, dotted, same_values
from .flow import Flow
from .program import RESETS

OWN, NEXT = "self.", "next."  # the start of a state's name, as an input and as an output
_STEPS = 6
_LATER = (0, 1, 2, 3, 10**9, 10**9 + 1)  # values that a counter may reach


class StatefulModule(torch.nn.Module):
    """Takes the inputs of `flat` and then the state, and returns its outputs and then the new state.

    ML-Agents starts memory at zero, so the memory holds the state's distance from its start.
    """

    def __init__(self, flat: Any, examples: Mapping[str, Any], varied: Collection[str], saved: Snapshot) -> None:
        super().__init__()
        self.flat, self._saved, self._examples = flat, saved, examples
        self._episode = self._drawn(varied)
        saved.restore()
        changes = [(probing.run(flat, inputs), saved.changed())[1] for inputs in self._episode]
        self._after = Attributes(saved.module)  # a state that starts as None has its tensors only now
        changed = {place: leaf for change in changes for place, leaf in change.items() if place in changes[-1]}
        self._written = {place: leaf.clone() for place, leaf in changed.items() if torch.is_tensor(leaf)}
        self._numbers = {
            place: leaf for change in changes for place, leaf in change.items() if not torch.is_tensor(leaf)
        }
        self.starts, self.branches_on_values = self._remembered()

    @property
    def names(self) -> dict[str, str]:
        return {OWN + plain(dotted(place)): NEXT + plain(dotted(place)) for place in self.starts}

    def zeros(self) -> dict[str, Any]:
        return {key: torch.zeros(1, start.numel()) for key, start in zip(self.names, self.starts.values(), strict=True)}

    def forward(self, *values: Any) -> tuple:
        count, state = len(self._examples), {place: leaf.clone() for place, leaf in self._written.items()}
        for (place, start), memory in zip(self.starts.items(), values[count:], strict=True):
            moved = memory.reshape(start.shape) + start.float()
            state[place] = moved > 0.5 if start.dtype == torch.bool else moved.to(start.dtype)
        self._saved.rebind()
        self._after.put(state)
        outputs, now = self.flat(*values[:count]), self._saved.now()
        self._saved.rebind()
        return *outputs, *((now[place].float() - start.float()).reshape(1, -1) for place, start in self.starts.items())

    def _drawn(self, varied: Collection[str]) -> list[dict[str, Any]]:
        """The inputs of a short episode. Those that the module refuses, such as a mask of fractions, are left out."""
        generator, episode = torch.Generator().manual_seed(0), []
        for _ in range(_STEPS):
            inputs = {key: torch.rand(self._examples[key].shape, generator=generator) for key in varied}
            inputs = {**self._examples, **inputs}
            episode.append(inputs if _outputs(self.flat, inputs, self._saved) else dict(self._examples))
        return episode

    def _remembered(self) -> tuple[dict[Place, Any], bool]:
        """The tensors that a later decision depends on, and whether the module chooses by the values in tensors."""
        state = {place: leaf.clone() for place, leaf in self._written.items()}
        inputs = {key: example.clone() for key, example in self._examples.items()}
        self._after.put(state)
        with Flow({**state, **inputs}) as flow:
            outputs = self.flat(*inputs.values())
        now, needed = self._saved.now(), flow.sources(outputs) | flow.read
        while new := flow.sources([now.get(place) for place in state if place in needed]) - needed:
            needed |= new
        self._saved.restore()
        saved = self._saved.tensors
        return {one: saved.get(one, torch.zeros_like(state[one])) for one in state if one in needed}, bool(flow.read)

    def settle(self, name: str, notes: Notes) -> None:
        """Find how an episode starts, and make sure that the state is all that the module remembers."""
        self._refuse_numbers(name)
        if not self.starts:
            return
        uncleared = self._reset()
        self._check_episode(name)
        if doubtful := [dotted(place) for place in uncleared if self.starts[place].any()]:
            notes.warn(
                "assumed",
                f"{name} changes {listed(doubtful)} at every decision, and each episode starts from the saved values, "
                "which are not zero.",
                place=name,
                fix="If they are left over from a run or from tracing, set them to zero and save again. If they are a "
                "normaliser's statistics, call eval() before you trace or export.",
            )
        problem = f"{name} keeps state in {listed(map(dotted, self.starts))}. The model keeps it in its memory."
        notes.note("kept-state", problem, place=name)

    def _refuse_numbers(self, name: str) -> None:
        """A trace would keep a Python number fixed. That does no harm if it merely counts calls."""
        for place, last in self._numbers.items():
            results = []
            for value in dict.fromkeys([self._saved.leaves.get(place) or 0, last, *map(type(last), _LATER)]):
                self._saved.restore()
                self._after.put({place: value, **{one: leaf.clone() for one, leaf in self._written.items()}})
                with contextlib.suppress(IndexError, RuntimeError):  # it is an index, and this one is out of range
                    outputs, now = probing.run(self.flat, self._examples), self._saved.now()
                    results.append([*map(torch.tensor, outputs), *(now[one].clone() for one in self.starts)])
            if not all(all(map(same_values, results[0], other)) for other in results):
                raise ModelError(
                    f"{name} keeps state in {quoted(dotted(place))}, which is a number and not a tensor.",
                    place=name,
                    fix="Keep it in a tensor, with register_buffer. Use torch.where in place of any `if` on it.",
                )
        self._saved.restore()

    def _reset(self) -> list[Place]:
        """Start from what the module's own reset method sets. Returns the state that no such method sets."""
        uncleared = list(self.starts)
        for reset in filter(None, (getattr(self._saved.module, key, None) for key in RESETS)):
            after = []
            with contextlib.suppress(Exception):  # it takes arguments, or is for something else
                for shift in (0, 1):
                    self._after.put({place: (leaf + shift).to(leaf.dtype) for place, leaf in self._written.items()})
                    reset()
                    after.append(self._saved.now())
            for place in list(uncleared) if len(after) == 2 else ():
                zero = torch.zeros_like(self.starts[place])
                first, second = (now[place] if torch.is_tensor(now.get(place)) else zero for now in after)
                if same_values(first, second) and first.shape == zero.shape:
                    self.starts[place] = first.clone()
                    uncleared.remove(place)
            self._saved.restore()
        return uncleared

    def _check_episode(self, name: str) -> None:
        """A state that starts as None or grows may be no fixed set of tensors that starts at zero."""
        self._after.put({place: start.clone() for place, start in self.starts.items() if place in self._saved.tensors})
        wanted = [probing.run(self.flat, inputs) for inputs in self._episode]
        self._saved.restore()
        memory = self.zeros()
        with contextlib.suppress(RuntimeError, KeyError, ValueError):
            for inputs, outputs in zip(self._episode, wanted, strict=True):
                got = probing.run(self, {**inputs, **memory})
                memory = dict(zip(memory, map(torch.from_numpy, got[len(outputs) :]), strict=True))
                if not all(map(probing.close, got, outputs)):
                    break
            else:
                return
        raise ModelError(
            f"{name} keeps state in {listed(map(dotted, self.starts))} in a way that memory cannot hold.",
            place=name,
            fix="Keep all of its state in buffers of a fixed size, and give them their first values in __init__.",
        )


def keep_one_environment(flat: Any, examples: Mapping[str, Any], saved: Snapshot) -> Snapshot:
    """A module from training may hold a state for each of many environments. Cut that down to the first."""
    buffers = [leaf for leaf in saved.leaves.values() if torch.is_tensor(leaf) and type(leaf) is not torch.nn.Parameter]
    counts = sorted({size for leaf in buffers for size in leaf.shape[:2] if size > 1})
    if (alone := _outputs(flat, examples, saved)) is not None:  # the state was broadcast, or there is only one
        counts = [count for count in counts if all(one.ndim > 1 and len(one) == count for one in alone)]
    for count in counts:
        if any(count * example.numel() > limits.TENSOR_ELEMENTS for example in examples.values()):
            break
        batch = {key: example.repeat_interleave(count, 0) for key, example in examples.items()}
        if (many := _outputs(flat, batch, saved)) and _cut(flat, examples, saved, count, many):
            return Snapshot(saved.module)
    saved.restore()
    return saved


def _cut(flat: Any, examples: Mapping[str, Any], saved: Snapshot, count: int, many: Collection[Any]) -> bool:
    """Try each axis that may count the environments, until the first environment acts as it did among them all."""
    state = {place: saved.tensors[place] for place in saved.changed() if place in saved.tensors}
    axes = {place: [i for i, size in enumerate(leaf.shape) if size == count] for place, leaf in state.items()}
    axes = {place: found for place, found in axes.items() if found}
    for choice in itertools.islice(itertools.product(*axes.values()), 16 if axes else 0):
        saved.restore()
        cut = {place: state[place].narrow(axis, 0, 1).clone() for place, axis in zip(axes, choice, strict=True)}
        saved.put(cut)
        trial = Snapshot(saved.module)
        one = _outputs(flat, examples, trial)
        if one and all(probing.close(a, b[:1] if b.ndim else b) for a, b in zip(one, many, strict=True)):
            trial.restore()
            return True
    return False


def _outputs(flat: Any, inputs: Mapping[str, Any], saved: Snapshot) -> list[Any] | None:
    saved.restore()
    try:
        return probing.run(flat, inputs)
    except BridgeError:
        raise
    except Exception:
        return None
