"""Run the user's torch modules without changing them, the process or its other threads."""

from __future__ import annotations

import contextlib
import copy
import logging
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from ...errors import ModelError
from ...text import plain, reason

_TORCH = threading.RLock()  # torch's exporter, generator and switches serve the whole process, so threads take turns


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Inside, this thread is silent and torch is seeded and ready to export. Afterwards everything is as it was.

    Other threads still print, log and warn. They do share torch's seeded generator, because there is only one.
    """
    with _TORCH, contextlib.ExitStack() as restore:
        _mute_this_thread(restore)
        if threading.active_count() == 1:  # winding these back would make another thread draw its numbers twice
            restore.callback(random.setstate, random.getstate())
            restore.callback(np.random.set_state, np.random.get_state())
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(0)  # torch.manual_seed would also seed every GPU
        _set_export_switches(restore)
        with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
            yield


def _set_export_switches(restore: contextlib.ExitStack) -> None:
    """Neither a distribution's argument checks nor the fused attention kernels can be exported."""
    _replace(torch.distributions.Distribution, "_validate_args", False, restore)
    if attention := getattr(torch.backends, "mha", None):
        restore.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
        attention.set_fastpath_enabled(False)
    else:
        restore.enter_context(_PlainAttention())
    if hasattr(torch._C, "_jit_onnx_log"):  # the exporter turns this log on for good, and it prints from C++
        restore.callback(torch._C._jit_set_onnx_log_enabled, torch._C._jit_is_onnx_log_enabled())
        _replace(torch._C, "_jit_onnx_log", lambda *_: None, restore)


class _PlainAttention(torch.overrides.TorchFunctionMode):
    """torch 2.1 has no switch for the fused kernels, but avoids them in any mode. Its exporter fails on `scale`."""

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = dict(kwargs or {})
        is_attention = getattr(function, "__name__", "").startswith("scaled_dot_product_attention")
        if is_attention and args and (scale := kwargs.pop("scale", None)) is not None:
            args = (args[0] * (scale * int(args[0].shape[-1]) ** 0.5), *args[1:])
        return function(*args, **kwargs)


def _mute_this_thread(restore: contextlib.ExitStack) -> None:
    """The standard library's redirect_stdout, logging.disable and catch_warnings would mute every thread."""
    muted = {threading.get_ident()}
    restore.callback(muted.clear)  # a log handler that is made meanwhile keeps our stream, which must then work
    make_record = logging.getLogRecordFactory()

    def muted_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if threading.get_ident() in muted:
            record.levelno = -1  # below the level of every handler
        return record

    class MatchesThisThread(type):
        def __subclasscheck__(cls, _: type) -> bool:
            return threading.get_ident() in muted

    class MutedWarning(Warning, metaclass=MatchesThisThread):
        """To a warning filter, every warning of this thread is in this category."""

    restore.callback(logging.setLogRecordFactory, make_record)
    logging.setLogRecordFactory(muted_record)
    filters: Any = warnings.filters
    restore.callback(filters.__setitem__, slice(None), list(filters))
    warnings.simplefilter("ignore", MutedWarning)
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            _replace(sys, name, _MutedStream(stream, muted), restore)


class _MutedStream:
    def __init__(self, stream: Any, muted: set[int]) -> None:
        self._stream, self._muted = stream, muted

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() in self._muted else self._stream.write(text)


def _replace(owner: Any, name: str, value: Any, restore: contextlib.ExitStack) -> None:
    """Set an attribute for a while. If another thread sets it too, that thread's value stays."""
    before = getattr(owner, name)
    restore.callback(lambda: setattr(owner, name, before) if getattr(owner, name) is value else None)
    setattr(owner, name, value)


def private_copy(module: Any) -> Any:
    """Copy a module to the CPU, in float32 and evaluation mode. Unwrap torch.compile and DataParallel."""
    parallel = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
    while isinstance(module, parallel) or hasattr(module, "_orig_mod"):
        module = module.module if isinstance(module, parallel) else module._orig_mod
    attributes = [value for part in module.modules() for value in vars(part).values()]
    shared = {id(value): value for value in attributes if isinstance(value, torch.optim.Optimizer)}
    with _CopyToCpu():
        try:
            duplicate = copy.deepcopy(module, dict(shared))
        except Exception:  # it holds an open file, a lock or an environment: such things are shared, not copied
            parts = {id(part): part for part in module.modules()}
            shared.update({id(value): value for value in attributes if not _can_copy(value, {**parts, **shared})})
            try:
                duplicate = copy.deepcopy(module, shared)
            except Exception as error:
                problem = f"The module cannot be copied: {reason(error)}."
                fix = "Only a copy is ever exported, so remove the attribute that copy.deepcopy fails on."
                raise ModelError(problem, place=plain(type(module).__name__), fix=fix) from error
    duplicate.cpu().float().eval()  # an overridden train() need not return the module
    return duplicate


def _can_copy(value: object, memo: dict[int, Any]) -> bool:
    try:
        copy.deepcopy(value, memo)
    except Exception:
        return False
    return True


class _CopyToCpu(torch.overrides.TorchFunctionMode):
    """deepcopy refuses tensors left over from a training step, such as the last distribution's."""

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if function is torch.Tensor.__deepcopy__:
            return args[0].detach().to("cpu", copy=True)
        return function(*args, **(kwargs or {}))
