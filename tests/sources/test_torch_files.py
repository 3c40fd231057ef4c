"""TorchScript and .pt2 files give the actions of the modules that they were made from."""

import copy
import io
import json

import pytest

torch = pytest.importorskip("torch")

from mlagents_bridge import BridgeError, Spec  # noqa: E402
from mlagents_bridge.cli import main  # noqa: E402
from mlagents_bridge.sources.reading import read_source  # noqa: E402
from tests.sources import saving  # noqa: E402
from tests.sources import torch_policies as policies  # noqa: E402
from tests.sources.playing import adapted, assert_plays, said  # noqa: E402
from tests.sources.torch_policies import SIZED, TWO_ACTIONS, X, episode, mlp  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::UserWarning", "ignore::torch.jit.TracerWarning"
)
nn, slow = torch.nn, pytest.mark.slow


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def saved(policy, how, folder, *example):
    policy, path, example = copy.deepcopy(policy), folder / f"policy.{how}", example or (X[:1],)
    if how == "pt2":
        torch.export.save(torch.export.export(policy, example), path)
    elif how == "traced":
        torch.jit.trace(policy, example, check_trace=False, strict=False).save(path)
    else:
        script = torch.jit.script(policy)
        (torch.jit.freeze(script.eval()) if how == "frozen" else script).save(path)
    return path


def doubts(report):
    return said(report, "warning", "assumed")


@pytest.mark.parametrize("how", ["scripted", "traced", "frozen", "pt2"])
def test_layers_that_were_saved_in_training_mode_are_run_in_evaluation_mode(tmp_path, how):
    actor = nn.Sequential(mlp(), nn.Dropout(), nn.BatchNorm1d(2, momentum=0.0))
    actor[2].running_mean += 0.5
    out, report = adapted(saved(actor, how, tmp_path, X), tmp_path, TWO_ACTIONS)
    assert_plays(out, [X], episode(actor))
    assert "takes 5 values" in said(report, "note", "assumed") and not doubts(report)


@pytest.mark.parametrize("how", ["scripted", "pt2"])
@pytest.mark.parametrize("kind", [policies.Gru, policies.History])
def test_state_in_buffers_and_attributes_becomes_memory(tmp_path, kind, how):
    actor = kind().eval()
    if how == "pt2" and kind is policies.Gru:  # torch exports no assignment to a plain attribute
        del actor.h
        actor.register_buffer("h", torch.zeros(1, 1, 4))
    out, report = adapted(saved(actor, how, tmp_path), tmp_path, TWO_ACTIONS)
    assert_plays(out, [X], episode(actor))
    assert said(report, "note", "kept-state") and not doubts(report)


@pytest.mark.parametrize("environments", [1, 4])
def test_an_episode_starts_as_the_reset_method_says(tmp_path, environments):
    actor = policies.Lstm(environments).eval()
    actor(X[:environments])
    out, report = adapted(saved(actor, "scripted", tmp_path), tmp_path, SIZED)
    actor.reset()
    assert_plays(out, [X], episode(actor, environments))
    assert not doubts(report)


@slow
def test_state_that_tracing_left_behind_gets_a_warning(tmp_path):
    path = saved(policies.History(), "traced", tmp_path)
    out, report = adapted(path, tmp_path, TWO_ACTIONS)
    assert_plays(out, [X], episode(torch.jit.load(path)))
    assert '"frames"' in doubts(report)


def test_a_normaliser_that_was_traced_while_it_learned_gets_a_warning(tmp_path):
    path = saved(nn.Sequential(policies.Normaliser(), mlp()), "traced", tmp_path)
    assert '"0.mean"' in doubts(read_source(path, Spec()))


def test_a_python_counter_is_refused_only_if_it_matters(tmp_path):
    assert read_source(saved(policies.Counting(), "scripted", tmp_path), Spec()).memory == {}
    with pytest.raises(BridgeError, match='"calls", which is a number'):
        read_source(saved(policies.Counting(1000), "scripted", tmp_path), Spec())


@slow
def test_both_branches_of_a_scripted_if_are_kept(tmp_path):
    actor = policies.Branching()
    assert_plays(adapted(saved(actor, "scripted", tmp_path), tmp_path, TWO_ACTIONS)[0], [X], episode(actor))


@slow
def test_an_if_on_a_value_is_refused_together_with_state(tmp_path):
    with pytest.raises(BridgeError, match=r"torch\.where"):
        read_source(
            saved(nn.Sequential(policies.Lstm(), nn.Linear(2, 5), policies.Branching()), "scripted", tmp_path), Spec()
        )


@pytest.mark.parametrize("how", ["traced", "scripted", "pt2"])
@pytest.mark.parametrize("norm_first", [False, True])
@slow
def test_attention(tmp_path, how, norm_first):
    actor = policies.Attention(norm_first).eval()
    assert_plays(adapted(saved(actor, how, tmp_path), tmp_path, SIZED)[0], [X], episode(actor))


@pytest.mark.parametrize("how", ["scripted", "pt2"])
@slow
def test_dictionaries_in_and_out(tmp_path, how):
    actor = policies.Keyed()
    path = saved(actor, how, tmp_path, {"policy": X[:1]})
    assert_plays(adapted(path, tmp_path, {"actions": {"continuous": {"from": "mu"}}})[0], [X], actor.head(X))


@pytest.mark.parametrize("how", ["traced", "pt2"])
@slow
def test_state_as_a_parameter(tmp_path, how):
    actor = policies.Passing()
    path = saved(actor, how, tmp_path, X[:1], (torch.zeros(2, 1, 4), torch.zeros(2, 1, 4)))
    out, _ = adapted(path, tmp_path, SIZED | {"memory": {"h": "output_1", "c": "output_2"}})
    assert_plays(out, [X], actor.head(actor.rnn(X)[0]))


def test_a_width_that_the_file_leaves_open_is_asked_for(tmp_path):
    actor = policies.Sliced()
    path = saved(actor, "scripted", tmp_path)
    with pytest.raises(BridgeError, match="does not show which sensors"):
        read_source(path, Spec())
    assert_plays(adapted(path, tmp_path, SIZED)[0], [X], episode(actor))


def test_a_pt2_file_refuses_other_sizes_than_its_own(tmp_path):
    with pytest.raises(BridgeError, match=r"exported for \[1, 5\]"):
        read_source(saved(policies.Sliced(), "pt2", tmp_path), Spec.load({"agent": {"sensors": [[6]]}}))


@slow
def test_an_image_is_asked_for(tmp_path):
    actor, images = nn.Sequential(nn.Conv2d(3, 2, 4), nn.Flatten()), torch.rand(6, 3, 4, 4)
    path = saved(actor, "pt2", tmp_path, images[:1])
    with pytest.raises(BridgeError, match=r"\[1, 3, 4, 4\]"):
        read_source(path, Spec())
    out, _ = adapted(path, tmp_path, {"agent": {"sensors": [[3, 4, 4]], "continuous": 2}})
    assert_plays(out, [images], actor(images))


class Rows(nn.Module):
    def forward(self, x):
        return x.reshape(len(x), -1).softmax(1)


def test_a_batch_that_is_built_into_the_file_is_refused(tmp_path):
    path = saved(Rows(), "pt2", tmp_path, torch.ones(2, 4))
    with pytest.raises(BridgeError, match="for one agent"):
        adapted(path, tmp_path, {"agent": {"sensors": [[4]], "continuous": 4}})


@pytest.mark.parametrize("how", ["scripted", "pt2"])
@slow
def test_half_precision_on_a_gpu(tmp_path, how):
    actor = mlp().half()
    path = saved(actor, how, tmp_path, X[:1].half())
    on_gpu = {b"X\x03\0\0\0cpu": b"X\x06\0\0\0cuda:0", b'"cpu", "index": null': b'"cuda", "index": 0'}
    members = saving.members_of(path)
    for old, new in on_gpu.items():
        members = {name: data if name.endswith(".pt") else data.replace(old, new) for name, data in members.items()}
    assert b"cuda" in b"".join(members.values())
    assert_plays(adapted(saving.save_zip(path, members), tmp_path, TWO_ACTIONS)[0], [X], episode(actor.float()))


@pytest.mark.parametrize(
    ("graph", "weights"),
    [
        ("serialized_exported_program.json", "serialized_state_dict.pt"),
        ("policy/models/model.json", "policy/data/weights/model.pt"),
    ],
)
def test_older_pt2_layouts(tmp_path, graph, weights):
    actor, file = mlp(), io.BytesIO()
    program = saving.members_of(saved(actor, "pt2", tmp_path))["policy/models/model.json"]
    torch.save(dict(actor.named_parameters()), file)
    members = {graph: program, weights: file.getvalue(), "policy/archive_format" if "/" in graph else "version": b""}
    path = saving.save_zip(tmp_path / "old.pt2", members)
    assert_plays(adapted(path, tmp_path, TWO_ACTIONS)[0], [X], episode(actor))
    members[graph] = json.dumps(json.loads(program) | {"schema_version": 2}).encode()
    with pytest.raises(BridgeError, match="or earlier"):
        read_source(saving.save_zip(path, members), Spec())


@slow
def test_what_inspect_prints_works_as_a_spec(tmp_path, capsys):
    actor = policies.Gru()
    path = saved(actor, "scripted", tmp_path)
    (tmp_path / "spec.yaml").write_text("agent: {continuous: 2}")
    assert main(["inspect", str(path), "--spec", str(tmp_path / "spec.yaml")]) == 0
    (tmp_path / "spec.yaml").write_text(capsys.readouterr().out)
    assert_plays(adapted(path, tmp_path, tmp_path / "spec.yaml")[0], [X], episode(actor))


def test_state_in_a_branch_that_no_trial_takes_is_refused(tmp_path):
    with pytest.raises(BridgeError, match=r"torch\.where"):
        read_source(saved(policies.Latching(), "scripted", tmp_path), Spec())


@slow
def test_a_recurrent_layer_without_state_gets_a_warning(tmp_path):
    source = read_source(saved(policies.Forgetful(), "traced", tmp_path), Spec())
    assert source.model.inputs[0].shape == (1, 5) and "tracing lost it" in said(source, "warning", "no-memory")


class Counted(nn.Module):
    def forward(self, x):
        return x[:, :2] * x[x > 100].size(0)


@slow
def test_a_size_that_depends_on_values_is_not_fixed(tmp_path):
    model = read_source(saved(Counted(), "scripted", tmp_path), Spec.load(SIZED)).model
    assert "Greater" in {node.op_type for node in model.proto.graph.node}


class Unusual(policies.History):
    def forward(self, x):
        return super().forward(x).cosh()  # TorchScript's exporter has no cosh


@slow
def test_the_newer_exporter_keeps_the_state(tmp_path):
    pytest.importorskip("onnxscript")
    source = read_source(saved(Unusual(), "pt2", tmp_path), Spec())
    assert list(source.memory) == ["self.frames"] and "Cosh" in {one.op_type for one in source.model.proto.graph.node}
