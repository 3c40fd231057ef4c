"""A whole run on a typical policy, beside the least that any such tool could do, and beside two other routes."""

from __future__ import annotations

import compileall
import importlib.util
import statistics
import sys
from pathlib import Path

import mlagents_bridge

from .processes import ADAPT, cost

ROUNDS = 61
SLOW_ROUNDS = 3

FLOOR = """
import sys, numpy, onnx, onnxruntime
model = onnx.load(sys.argv[1])
session = onnxruntime.InferenceSession(sys.argv[1])
session.run(None, {port.name: numpy.zeros(port.shape, "f4") for port in session.get_inputs()})
onnx.save(model, sys.argv[2])
"""

# What people write by hand: the same layers in torch, with ML-Agents' constants as further outputs.
WRAPPER = """
import sys, onnx, torch
weights = onnx.load(sys.argv[1]).graph.initializer
shapes = [tensor.dims for tensor in weights if len(tensor.dims) == 2 and min(tensor.dims) > 1]
sizes = [48, *sorted({max(shape) for shape in shapes}, reverse=True), 12]
layers = [part for pair in zip(sizes, sizes[1:]) for part in (torch.nn.Linear(*pair), torch.nn.SiLU())]
class Wrapper(torch.nn.Sequential):
    def forward(self, obs):
        return super().forward(obs), torch.tensor([3.0]), torch.tensor([0.0]), torch.tensor([12.0])
names = ["continuous_actions", "version_number", "memory_size", "continuous_action_output_shape"]
model = Wrapper(*layers[:-1])
torch.onnx.export(model, torch.zeros(1, 48), sys.argv[2], input_names=["obs_0"], output_names=names, dynamo=False)
"""


def measure(data: Path, scratch: Path) -> list[list[str]]:
    compileall.compile_dir(Path(mlagents_bridge.__file__).parent, quiet=1)  # as pip does when it installs
    policy, out = data / "public/playground-go1/policy.onnx", scratch / "out.onnx"
    adapted = scratch / "adapted.onnx"  # the tool refuses to replace the plain policy that the others write
    floor = (sys.executable, "-c", FLOOR, policy, out)
    routes = {
        "mla-adapt, proof included": ((*ADAPT, policy, adapted, "--spec", policy.with_name("spec.yaml")), ROUNDS),
        "mla-adapt --help": ((*ADAPT, "--help"), SLOW_ROUNDS),
    }
    if importlib.util.find_spec("onnxslim"):
        routes["onnxslim"] = ((sys.executable, "-m", "onnxslim", policy, out), SLOW_ROUNDS)
    if importlib.util.find_spec("torch"):
        routes["hand-written torch wrapper"] = ((sys.executable, "-c", WRAPPER, policy, out), SLOW_ROUNDS)
    rows = [["Route", "Time over the floor", "Peak memory over the floor", "Seconds"]]
    for name, (command, rounds) in routes.items():
        pairs = [(cost(command), cost(floor)) for _ in range(rounds)]
        time = statistics.median(mine.seconds / theirs.seconds for mine, theirs in pairs)
        memory = statistics.median(mine.megabytes / theirs.megabytes for mine, theirs in pairs)
        rows.append(
            [name, f"{time:.2f}", f"{memory:.2f}", f"{statistics.median(mine.seconds for mine, _ in pairs):.2f}"]
        )
    return rows
