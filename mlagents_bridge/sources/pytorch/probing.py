"""Find what an export would lose without a word: state kept in attributes, and choices made in Python."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

from ...errors import ModelError, ProofError
from ...graph.model import Model
from ...graph.runtime import RunError, Session
from ...report import Finding, warning
from ...text import plain, quoted

READS = {"__bool__", "__float__", "__int__", "__index__", "__array__", "item", "tolist", "numpy"}
_LIBRARIES = {"torch", "stable_baselines3", "sb3_contrib", "mlagents_bridge"}
_TRIALS = 12


def python_reads(module: Any, examples: Mapping[str, Any], name: str) -> list[Finding]:
    """A warning if the module's own code takes a value out of a tensor, which a trace turns into a constant."""
    with _Watch() as watch:
        module(*(example.clone() for example in examples.values()))
    if not watch.places:
        return []
    problem = f"{name} reads a tensor's value in Python. The export keeps only what happened for one example input."
    fix = "If that value depends on the observation, use torch.where and other tensor operations instead."
    return [warning("traced-value", problem, place=plain(watch.places[0]), fix=fix)]


class _Watch(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.places: list[str] = []

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if getattr(function, "__name__", "") in READS:
            caller = sys._getframe(1)
            if caller.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
                self.places.append(f"{PurePath(caller.f_code.co_filename).name}:{caller.f_lineno}")
        return function(*args, **(kwargs or {}))


def run(module: Any, inputs: Mapping[str, Any], seed: int = 0) -> list[np.ndarray]:
    torch.default_generator.manual_seed(seed)
    return [output.numpy().copy() for output in module(*(value.clone() for value in inputs.values()))]


def refuse_hidden_state(module: Any, examples: Mapping[str, Any], name: str) -> None:
    first = run(module, examples)
    with contextlib.suppress(Exception):  # a short history of the same input would look like none
        run(module, {key: example / 2 for key, example in examples.items()})
    second = run(module, examples)
    if not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(first, second, strict=True)):
        raise ModelError(
            f"{name} answers the same input differently the second time. So it keeps state in something other "
            "than a tensor attribute, or it draws random numbers outside torch.",
            place=name,
            fix="Keep its state in tensors, with register_buffer, and draw random numbers with torch.",
        )


def compare(module: Any, model: Model, examples: Mapping[str, Any], varied: Sequence[str], name: str) -> None:
    """The graph must give the module's outputs on inputs other than those that it was traced with."""
    try:
        session = Session(model)
    except RunError:
        return  # the proof needs the same session, and explains the failure
    generator = np.random.default_rng(0)
    for trial in range(_TRIALS):
        inputs = dict(examples)
        for key in varied:
            shape = tuple(examples[key].shape)
            drawn = generator.normal(size=shape) * 3 ** (trial % 3) if trial % 2 else generator.random(shape)
            inputs[key] = torch.from_numpy(np.asarray(drawn, np.float32))
        try:
            wanted, redrawn = run(module, inputs), run(module, inputs, seed=1)
            got = session.run({key: value.numpy() for key, value in inputs.items()})
        except Exception:  # not an input that the module accepts, such as a negative index
            continue
        for (key, value), want, again in zip(got.items(), wanted, redrawn, strict=True):
            if np.array_equal(want, again) and not _is_random(model, key) and not close(value, want):
                raise ProofError(
                    f"torch's export of {name} differs from the module itself in the output {quoted(key)}. The usual "
                    "cause is an `if`, `.item()` or numpy call on a value that depends on the input.",
                    place=name,
                    fix="Use tensor operations there instead.",
                )


def _is_random(model: Model, output: str) -> bool:
    """Two draws of an index often agree, so the graph is asked as well."""
    tainted: set[str] = set()
    for node in model.proto.graph.node:
        if node.op_type.startswith(("Random", "Multinomial", "Bernoulli")) or tainted.intersection(node.input):
            tainted.update(node.output)
    return output in tainted


def close(got: np.ndarray, want: np.ndarray) -> bool:
    if got.shape != want.shape:
        return False
    scale = max(1.0, float(np.abs(want[np.isfinite(want)].astype(float)).max(initial=0)))
    return np.allclose(got, want, rtol=0, atol=1e-3 * scale, equal_nan=True)
