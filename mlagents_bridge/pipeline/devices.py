"""Warn of an Inference Device that is known to fail for a model.

A prefab holds the device as a number. 0 (Default) and 2 (Burst) work everywhere. Up to ML-Agents 2.3, 1 is GPU and 3 is
CPU. From 3.0, 1 is Compute Shader and 3 is Pixel Shader.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import onnx

from ..report import Finding, note, warning
from ..unity.engines import SENTIS_1_2, engines_of_release, is_newer_than_played
from ..unity.targets import parse_target

if TYPE_CHECKING:
    from ..agents.behavior import Behavior

_CPU = 3
_SHADERS = {1: "Compute Shader", 3: "Pixel Shader"}
_FIX = "Set Inference Device to Default in Behavior Parameters."


def judge_devices(model: onnx.ModelProto, behavior: Behavior | None, release: str) -> list[Finding]:
    """`release` is a target or a version. The agent's own project counts where it says more than that."""
    if behavior is None:
        return []
    if behavior.release and release in ("any", parse_target(behavior.release)):
        release = behavior.release
    found = (_judge(device, model, release) for device in behavior.devices if device in _SHADERS)
    return [finding for finding in found if finding]


def _judge(device: int, model: onnx.ModelProto, release: str) -> Finding | None:
    """It is only a note if the user may have a version on which the device works."""
    target = parse_target(release)
    is_wrong = target != "sentis" and device == _CPU and _multiplies_computed_matrices(model)
    throws = target != "barracuda" and engines_of_release(release) != (SENTIS_1_2,)
    problems = []
    if is_wrong:
        problems.append(
            "On ML-Agents 2.x, the agent's Inference Device is CPU. That device computes this model's attention "
            "(a MatMul of two computed tensors) wrongly, and shows no message."
        )
    if throws:
        problems.append(
            f"From ML-Agents 3.0 on, the agent's Inference Device is {_SHADERS[device]}. In 3.0.0 to 4.0.1, that "
            "device throws an exception for every model."
        )
    if not problems:
        return None
    is_certain = is_wrong or (target == "sentis" and not is_newer_than_played(release))
    return (warning if is_certain else note)("inference-device", " ".join(problems), fix=_FIX)


def _multiplies_computed_matrices(model: onnx.ModelProto) -> bool:
    """Whether both sides of some MatMul depend on the inputs. ONNX lists a node after those that it reads."""
    computed = {value.name for value in model.graph.input} - {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "MatMul" and computed.issuperset(node.input):
            return True
        if node.op_type not in ("Shape", "Size") and not computed.isdisjoint(node.input):
            computed.update(node.output)
    return False
