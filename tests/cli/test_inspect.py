import onnx
import pytest
import yaml

from mlagents_bridge.cli import main
from tests.inference.policies import graph, head, policy
from tests.models import mlp

HOSTILE = [
    "a\nmemory: {obs: act}",
    "\x1b[2J\x07red",
    'it\'s "x": [0:1] # {y}',
    "\u202ek\u00e4se\u2028\x85",
    "null",
    "53",
    "out[0:2]",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def inspected(capsys, tmp_path):
    def inspected(model, *flags):
        onnx.save(model, "in.onnx")
        assert main(["inspect", "in.onnx", *flags]) == 0
        text = capsys.readouterr().out
        (tmp_path / "spec.yaml").write_text(text)
        return text

    return inspected


def adapts_with_it():
    return main(["in.onnx", "out.onnx", "--spec", "spec.yaml"]) == 0


def line_of(text, name):
    return next(line for line in text.splitlines() if line.startswith(f"#   {name}  "))


def recurrent():
    body = """ x = Sub(obs, W(6))  a = MatMul(x, W(6,4))  g = Sigmoid(a)  kept = Mul(g, s)  new = Add(kept, a)
        mu = MatMul(new, W(4,2))  v = MatMul(new, W(4,1))  z = Mul(mu, F(0))  ls = Add(z, F(-0.5, -1)) """
    return graph("obs[N,6] s[N,4] spare[N,3]", "v[N,1] mu[N,2] ls[N,2] new[N,4]", body)


def test_it_names_the_producer_and_the_opset_and_shows_metadata(inspected):
    model = mlp(ending="Tanh")
    model.producer_name, model.producer_version = "pytorch", "2.4"
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    model.metadata_props.add(key="joint_names", value="hip,knee")
    text = inspected(model)
    assert text.startswith("# in.onnx: pytorch 2.4, opset 18\n")
    assert "#   joint_names: hip,knee" in text


def test_each_input_and_output_has_its_role_and_the_evidence(inspected):
    text = inspected(recurrent())
    expected = {
        "obs": "float32 [?, 6]  observation: the actions depend on it; the graph normalises it",
        "s": "memory, fed by new: that output keeps a part of this input",
        "spare": "unused: no action depends on it",
        "v": "value: it is one number from layers of its own",
        "mu": "continuous action: another output is its spread",
        "ls": "spread: it is a constant with one value for each action",
        "new": "memory: the next s",
    }
    for name, words in expected.items():
        assert words in line_of(text, name)
    assert "shows no normaliser" in line_of(inspected(mlp()), "obs")


def test_what_it_prints_is_a_spec_that_adapts(inspected):
    assert yaml.safe_load(inspected(recurrent())) == {
        "version": 1,
        "agent": {"sensors": [[6]], "continuous": 2, "branches": []},
        "inputs": {"obs": "obs_0"},
        "memory": {"s": "new"},
        "actions": {"continuous": {"from": "mu"}},
    }
    assert adapts_with_it()


def test_the_line_for_sampling_works(inspected, tmp_path, capsys):
    text = inspected(recurrent())
    spec = yaml.safe_load(text)
    spec["actions"] |= {"sample": True}
    spec["actions"]["continuous"] |= yaml.safe_load(text.split("under continuous:\n#")[1].splitlines()[0])
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec))
    assert adapts_with_it()
    assert "off samples actions" in capsys.readouterr().out


def test_it_says_what_no_graph_can_show(inspected):
    text = inspected(mlp())
    assert all(words in text for words in ("action bounds", "outside normaliser", "frame stacking"))


def test_an_open_choice_is_left_open(inspected, capsys):
    text = inspected(policy("a[N,4]", head("a", 4)))
    assert "actions" not in yaml.safe_load(text)
    assert text.count("\n# actions: ") == 3
    assert not adapts_with_it()
    assert "[open-choice]" in capsys.readouterr().err


def test_an_agent_settles_the_choice(inspected):
    onnx.save(mlp(6, 4, "Tanh"), "other.onnx")
    assert main(["other.onnx", "working.onnx"]) == 0
    inspected(mlp())  # takes what was printed so far
    text = inspected(policy("a[N,4]", head("a", 4)), "--agent", "working.onnx")
    assert yaml.safe_load(text)["actions"] == {"continuous": {"from": "a"}}


def test_a_policy_that_cannot_be_compiled_is_still_described(inspected):
    model = policy("a[N,3]", head("x", 3) + "a = com.example.Mystery(x)")
    model.opset_import.add(domain="com.example", version=1)
    text = inspected(model)
    assert "cannot be compiled" in line_of(text, "a")
    assert "Mystery" in text
    assert yaml.safe_load(text)["version"] == 1


def test_an_adapted_model_is_described_and_adapts_again(inspected, capsys):
    onnx.save(recurrent(), "source.onnx")
    assert main(["source.onnx", "adapted.onnx", "--sample"]) == 0
    capsys.readouterr()
    assert "one of ML-Agents' constants" in line_of(inspected(onnx.load("adapted.onnx")), "version_number")
    assert adapts_with_it()
    assert "off samples actions" in capsys.readouterr().out


def renamed(model, names):
    for port in (*model.graph.input, *model.graph.output):
        port.name = names.get(port.name, port.name)
    for node in model.graph.node:
        node.input[:], node.output[:] = ([names.get(x, x) for x in each] for each in (node.input, node.output))
    return model


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_plain_text(name, inspected, capsys):
    model = renamed(recurrent(), {"obs": f"{name}.", "mu": name, "s": f".{name}", "new": f"..{name}"})
    model.producer_name = name
    model.metadata_props.add(key=name, value=name)
    text = inspected(model)
    assert text.isascii()
    assert text.replace("\n", "").isprintable()
    spec = yaml.safe_load(text)
    assert (list(spec["inputs"]), list(spec["memory"])) == ([f"{name}."], [f".{name}"])
    assert adapts_with_it()
    assert capsys.readouterr().out.replace("\n", "").isprintable()


@pytest.mark.parametrize("name", HOSTILE)
def test_the_lines_of_a_refusal_work_whatever_the_name(name, tmp_path, capsys):
    onnx.save(renamed(policy("a[N,4]", head("a", 4)), {"a": name}), "in.onnx")
    assert main(["in.onnx", "out.onnx"]) == 1
    said = capsys.readouterr().err
    assert said.replace("\n", "").isprintable()
    lines = [line.strip() for line in said.splitlines() if line.strip().startswith("actions: ")]
    assert len(lines) == 3
    for line in lines:
        (tmp_path / "spec.yaml").write_text(line)
        assert adapts_with_it()


def test_a_file_that_is_no_model_is_refused(tmp_path, capsys):
    (tmp_path / "in.onnx").write_text("hello")
    assert main(["inspect", "in.onnx"]) == 1
    assert capsys.readouterr().out == ""
