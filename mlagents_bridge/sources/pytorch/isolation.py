"""Run other people's modules without changing them, or the process."""

from __future__ import annotations

import contextlib
import copy
import io
import logging
import random
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from ...errors import ModelError
from ...text import reason


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Silent and seeded inside. Afterwards every random generator and torch switch is as it was."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    checks, disabled = torch.distributions.Distribution._validate_args, logging.root.manager.disable
    sink = io.StringIO()
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
            warnings.simplefilter("ignore")
            logging.disable(logging.CRITICAL)
            torch.default_generator.manual_seed(0)  # torch.manual_seed would also seed every GPU
            torch.distributions.Distribution.set_default_validate_args(False)  # the checks cannot be exported
            with (
                _plain_attention(),
                _no_exporter_log(),
                torch.inference_mode(False),
                torch.no_grad(),
                torch.autocast("cpu", enabled=False),
            ):
                yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
        torch.distributions.Distribution.set_default_validate_args(checks)
        logging.disable(disabled)


@contextlib.contextmanager
def _plain_attention() -> Iterator[None]:
    """The fused attention kernels cannot be exported. Older versions of torch have no switch for them."""
    with contextlib.ExitStack() as restore:
        if switch := getattr(torch.backends, "mha", None):
            restore.callback(switch.set_fastpath_enabled, switch.get_fastpath_enabled())
            switch.set_fastpath_enabled(False)
        yield


@contextlib.contextmanager
def _no_exporter_log() -> Iterator[None]:
    """The TorchScript exporter turns a log on for good, and prints the graph from C++ when it fails."""
    core = torch._C
    if not hasattr(core, "_jit_onnx_log"):
        yield
        return
    log, enabled = core._jit_onnx_log, core._jit_is_onnx_log_enabled()
    core._jit_onnx_log = lambda *args: None
    try:
        yield
    finally:
        core._jit_onnx_log = log
        core._jit_set_onnx_log_enabled(enabled)


def private_copy(module: Any) -> Any:
    """A copy in evaluation mode, in float32 on the CPU, without the wrappers for compiling and parallel training."""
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
                raise ModelError(
                    f"The module cannot be copied, and is never exported in place: {reason(error)}."
                ) from error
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
