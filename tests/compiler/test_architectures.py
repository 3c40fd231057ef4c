"""Fresh exports of real architectures, adapted and compared with the torch module itself."""

import numpy as np
import pytest

from mlagents_bridge import adapt
from tests.models import run

torch = pytest.importorskip("torch")
from tests.compiler.architectures import ARCHITECTURES, C51, SparseExperts, Transformer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")  # torch warns about its older exporter
AGENTS = 12


def observations(architecture):
    sensors = [(torch.rand if len(shape) == 3 else torch.randn)(AGENTS, *shape) for shape in architecture.shapes]
    if architecture is Transformer:
        for agent, entities in enumerate(sensors[1]):
            entities[agent % 6 :] = 0
    return sensors


def export(policy, sensors, path, dynamo, free_batch):
    names, options = [f"in{i}" for i in range(len(sensors))], {}
    if free_batch and dynamo:
        options["dynamic_shapes"] = [{0: "batch"}] * len(names)
    elif free_batch:
        options["dynamic_axes"] = {name: {0: "batch"} for name in [*names, "out"]}
    examples = tuple(x[: 2 if free_batch else 1] for x in sensors)
    torch.onnx.export(policy, examples, path, dynamo=dynamo, input_names=names, output_names=["out"], **options)


# The newer exporter takes seconds for each, so it gets the policies that it writes most differently.
EXPORTS = [
    *((each, False, free_batch) for each in ARCHITECTURES for free_batch in (False, True)),
    pytest.param(Transformer, True, True, marks=pytest.mark.slow),
    pytest.param(SparseExperts, True, True, marks=pytest.mark.slow),
    pytest.param(C51, True, False, marks=pytest.mark.slow),
]


@pytest.mark.parametrize(("architecture", "dynamo", "free_batch"), EXPORTS)
def test_an_export_acts_like_its_module(architecture, dynamo, free_batch, tmp_path):
    if dynamo:
        pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    policy, sensors = architecture(4).eval(), observations(architecture)
    export(policy, sensors, tmp_path / "policy.onnx", dynamo, free_batch)
    spec = {"actions": {"discrete" if architecture is C51 else "continuous": {"from": "out"}}}
    adapt(tmp_path / "policy.onnx", tmp_path / "out.onnx", spec, target="sentis")
    feeds = {f"obs_{i}": x.numpy() for i, x in enumerate(sensors)}
    played = run(tmp_path / "out.onnx", **feeds, action_masks=np.ones((AGENTS, 4)))
    got = played["discrete_actions" if architecture is C51 else "continuous_actions"]
    np.testing.assert_allclose(got, policy(*sensors).detach().reshape(AGENTS, -1), atol=1e-5)
