"""Models that are known to be right on all six engines must pass both kinds of check."""

import onnx

from mlagents_bridge import Spec, adapt, check
from mlagents_bridge.graph.model import Model
from mlagents_bridge.lint.verdict import check_model
from mlagents_bridge.spec.model import Agent
from mlagents_bridge.unity import contract
from mlagents_bridge.verify.result import check_result


def test_the_reference_results_pass(shared):
    paths = sorted(shared.glob("design/examples/*.onnx"))
    assert paths
    for path in paths:
        proto = onnx.load(str(path))
        proto.producer_name = contract.PRODUCER
        model = Model.of(proto)
        constants = {name.removesuffix(".value"): array.ravel().tolist() for name, array in model.constants().items()}
        agent = Agent(
            tuple(port.shape[1:] for port in model.inputs if contract.sensor_index(port.name) is not None),
            int(constants.get(contract.CONTINUOUS_SHAPE, [0])[0]),
            tuple(map(int, constants.get(contract.DISCRETE_SHAPE, ()))),
        )
        assert check_result(model, agent, "any") == [], path.name
        assert {finding.code for finding in check_model(proto, agent, "any").findings} <= {"memory-leak"}, path.name


def test_our_own_results_get_no_finding_but_the_memory_leak(shared, tmp_path):
    """That warning is true of every model with memory and no `episode_start`."""
    specs, out = sorted(shared.glob("*/*/spec.yaml")), tmp_path / "out.onnx"
    assert specs
    for spec in specs:
        has_buffer = any(len(shape) == 2 for shape in Spec.load(spec).agent.sensors)
        adapt(spec.with_name("policy.onnx"), out, spec, target="barracuda" if has_buffer else "any")
        assert {finding.code for finding in check(out, spec).findings} <= {"memory-leak"}, spec.parent.name
