"""What every reader hands to the compiler."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..graph.model import Model
from ..report import Finding
from ..spec.model import Spec

# The graph's inputs for one agent (memory included, batch axes kept) -> the framework's own greedy action, flat:
# continuous values after its clip or tanh, or one index for each branch with no mask applied beyond the graph's own.
# Flattened branches count as one.
Predict = Callable[[Mapping[str, np.ndarray]], np.ndarray]


class Source(NamedTuple):
    model: Model
    spec: Spec  # the user's, with what the checkpoint knows filled in
    description: str  # "pytorch 2.13.0, opset 18"
    findings: tuple[Finding, ...] = ()
    files: tuple[Path, ...] = ()  # every file that was read, so that none is overwritten
    predict: Predict | None = None
    own_steps: int = 0  # how many of `spec.continuous.then` are the framework's, and so are in `predict` already
    is_checkpoint: bool = False  # if not, nothing records what training did around the network
