import collections
import random
import threading

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from mlagents_bridge import BridgeError, Spec  # noqa: E402
from mlagents_bridge.sources.pytorch import isolation  # noqa: E402
from mlagents_bridge.sources.reading import read_source  # noqa: E402
from tests.sources import torch_policies, trainers  # noqa: E402
from tests.sources.playing import adapted, assert_plays, said  # noqa: E402

nn = torch.nn
X = torch.randn(6, 4, generator=torch.Generator().manual_seed(0))
AGENT = {"agent": {"sensors": [[4]], "continuous": 2}}


def module(forward, **parts):
    """A module with this `forward`, a linear layer `head` from 4 to 2, and any other parts."""
    made = type("Actor", (nn.Module,), {"forward": forward})()
    for name, part in {"head": nn.Linear(4, 2), **parts}.items():
        setattr(made, name, part)
    return made


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def test_the_module_and_the_process_are_left_as_they_were(tmp_path, capfd):
    actor = nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Dropout(), nn.Linear(5, 2)).double()
    actor[3].eval()
    actor.lock = threading.Lock()

    def state():
        switches = torch.distributions.Distribution._validate_args, torch.backends.mha.get_fastpath_enabled()
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        return switches, generators, [part.training for part in actor.modules()], str(actor.state_dict())

    before = state()
    out, _ = adapted(actor, tmp_path, {"agent": {"continuous": 2}})
    assert state() == before and capfd.readouterr() == ("", "")
    assert_plays(out, [X], actor.eval()(X.double()))


def test_parameters_dictionaries_and_joined_sensors(tmp_path):
    spec = {"agent": {"sensors": [[1], [3]], "continuous": 2}}
    cases = [
        (module(lambda self, a, b: self.head(torch.cat([a, b], 1))), {}),
        (module(lambda self, x: self.head(x)), {}),
        (module(lambda self, d: self.head(torch.cat([d["9"], d["b"]], 1))), {"b": "obs_1", "9": "obs_0"}),
        (module(lambda self, idle, *, x: self.head(x)), {"x": {"from": ["obs_0", "obs_1"]}, "idle": "obs_0"}),
    ]
    for actor, inputs in cases:
        assert_plays(adapted(actor, tmp_path, spec | {"inputs": inputs})[0], [X[:, :1], X[:, 1:]], actor.head(X))


@pytest.mark.parametrize(
    ("forward", "inputs"),
    [
        (lambda self, batch, **options: {"mu": self.head(batch["obs"])}, {"obs": "obs_0"}),
        (lambda self, batch: self.head(batch.get("obs")), {"obs": "obs_0"}),
        (lambda self, obs: self.head(obs["obs"]), {"obs": "obs_0"}),
        (lambda self, batch: self.head(batch["policy"]), {}),
    ],
)
def test_a_dictionary_with_one_key(tmp_path, forward, inputs):
    actor = module(forward)
    assert_plays(adapted(actor, tmp_path, AGENT | {"inputs": inputs})[0], [X], actor.head(X))


@pytest.mark.parametrize(
    ("forward", "continuous"),
    [
        (lambda self, x: {"value": x.sum(1), "mu": self.head(x)}, {"from": "mu", "std": 0.5}),
        (lambda self, x: (x.sum(1), None, self.head(x)), {"from": "output_1", "std": 0.5}),
        (lambda self, x: (x.sum(1), self.head(x)), {"from": 1, "std": 0.5}),
        (lambda self, x: (self.head(x), x[:, :2] * 0 + 0.5), {"from": "mu", "std": "sigma"}),
        (lambda self, x: torch.distributions.Normal(self.head(x), 0.5), {"from": "mean", "std": "std"}),
    ],
)
def test_outputs_by_name_or_position(tmp_path, forward, continuous):
    actor = module(forward)
    out, _ = adapted(actor, tmp_path, AGENT | {"actions": {"continuous": continuous, "sample": True}})
    assert_plays(out, [X], actor.head(X) + 0.5, noise=1)


def with_a_tuple(self, x, state=None):
    y, state = self.rnn(x[None], state)
    return self.head(y[0]), state


def with_parameters(self, x, h, c):
    y, (h, c) = self.rnn(x[None], (h, c))
    return self.head(y[0]), h, c


@pytest.mark.parametrize(
    ("forward", "layer", "memory"),
    [
        (with_a_tuple, nn.LSTM, {"h": "output_1", "c": "output_2"}),
        (with_a_tuple, nn.GRU, {"state": "next_state"}),
        (with_parameters, nn.LSTM, {"h": "h_out", "c": "c_out"}),
    ],
)
def test_recurrent_state(tmp_path, forward, layer, memory):
    actor = module(forward, rnn=layer(4, 4, num_layers=2))
    assert_plays(adapted(actor, tmp_path, AGENT | {"memory": memory})[0], [X], actor.head(actor.rnn(X)[0]))


def test_a_boolean_mask_and_an_image_with_steps(tmp_path):
    actor = module(lambda self, image, mask: self.head(image[:, 0, :, 1]).masked_fill(~mask, -1e8))
    inputs = {"image": {"from": "obs_0", "then": ["channels_last"]}, "mask": "action_masks"}
    spec = {"agent": {"sensors": [[2, 3, 4]], "branches": [2]}, "inputs": inputs}
    images = torch.randn(6, 2, 3, 4) * 5
    out, _ = adapted(actor, tmp_path, spec | {"actions": {"discrete": {"kind": "logits"}}})
    assert_plays(out, [images], actor.head(images[:, 1, 0]).argmax(1, keepdim=True))


def test_a_module_that_divides_by_255_gets_pixels_in_that_range(tmp_path):
    actor = module(lambda self, x: self.head(self.conv(x / 255).flatten(1)), conv=nn.Conv2d(3, 1, 2, 2))
    images = torch.rand(6, 3, 4, 4)
    out, _ = adapted(actor, tmp_path, {"agent": {"sensors": [[3, 4, 4]], "continuous": 2}})
    assert_plays(out, [images], actor(images * 255))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "wrap",
    [nn.DataParallel, torch.jit.script, lambda inner: module(lambda self, x: self.f(x), f=torch.jit.script(inner))],
)
def test_wrapped_and_scripted_modules(tmp_path, wrap):
    actor = nn.Sequential(nn.Linear(4, 2), nn.Tanh())
    assert_plays(adapted(wrap(actor), tmp_path, AGENT)[0], [X], actor(X))


def test_the_newer_exporter_takes_over_and_leaves_no_paths(tmp_path, capfd):
    pytest.importorskip("onnxscript")
    actor = module(lambda self, x: self.head(torch.cosh(x)))  # TorchScript's exporter has no cosh
    graph = read_source(actor, Spec.load(AGENT)).model.proto
    assert "Cosh" in {node.op_type for node in graph.graph.node} and b".py" not in graph.SerializeToString()
    assert capfd.readouterr() == ("", "")


def test_the_same_module_gives_the_same_bytes(tmp_path):
    actor = module(lambda self, x: self.head(x).tanh())
    first = adapted(actor, tmp_path, AGENT)[0].read_bytes()
    assert adapted(actor, tmp_path, AGENT)[0].read_bytes() == first


def remembers(self, x):
    self.frames = getattr(self, "frames", None) or collections.deque([x], maxlen=2)
    self.frames.append(x)
    return self.head(sum(self.frames))


@pytest.mark.parametrize(
    ("forward", "spec", "cause"),
    [
        (lambda self, x: self.head(x), {}, "does not say what it takes"),
        (lambda self, x: self.head(x), {"agent": {"sensors": [[5]]}}, r"x \[1, 5\]"),
        (lambda self, x, goal: self.head(x), AGENT, 'takes "x", "goal"'),
        (lambda self, x: "left", AGENT, "holds no tensor"),
        (lambda self, x: (x, x + 1), AGENT | {"actions": {"continuous": {"from": "mu"}}}, '"output_0" .1, 4.'),
        (lambda self, x: self.head(x if x.sum() > 0 else -x), AGENT, "differs from the module itself"),
        (remembers, AGENT, "keeps state in something other"),
    ],
)
def test_refusals(forward, spec, cause):
    with pytest.raises(BridgeError, match=cause):
        read_source(module(forward), Spec.load(spec))


def test_a_forgotten_state_is_refused():
    with pytest.raises(BridgeError, match=r"memory: \{state: output_1\}"):
        read_source(module(with_a_tuple, rnn=nn.GRU(4, 4)), Spec.load(AGENT))


def test_a_branch_that_no_trial_takes_still_gets_a_warning():
    source = read_source(module(lambda self, x: self.head(x if x.sum() < 1e6 else -x)), Spec.load(AGENT))
    assert "test_torch_modules.py:" in said(source, "warning", "traced-value")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_what_torch_itself_saves_is_read_without_it(tmp_path, dtype):
    actor = nn.ModuleDict({"memory_a": nn.ModuleDict({"rnn": nn.GRU(4, 5, 2)})})
    actor["actor"] = nn.Sequential(nn.Linear(5, 6), nn.GELU(), nn.Linear(6, 2))
    weights = {key: value.t().contiguous().t() for key, value in actor.to(dtype).state_dict().items()}
    path = trainers.save_rsl_rl(tmp_path, {}, {"policy": {"activation": "gelu"}, "algorithm": {}})
    torch.save({"model_state_dict": weights | {"std": nn.Parameter(torch.ones(9)[3:5])}, "iter": 0}, path)
    actor.float()
    assert_plays(adapted(path, tmp_path)[0], [X], actor["actor"](actor["memory_a"]["rnn"](X)[0]))


def test_a_returned_normal_says_what_the_actions_are(tmp_path):
    actor = module(lambda self, x: (x.sum(1), torch.distributions.Normal(self.head(x), 0.5)))
    out, _ = adapted(actor, tmp_path, {"agent": {"sensors": [[4]]}}, sample=True)
    assert_plays(out, [X], actor.head(X) + 0.5, noise=1)


@pytest.mark.parametrize("branches", [lambda y: [y[:, :2], y[:, 2:]], lambda y: [y.reshape(-1, 2, 2)]])
def test_returned_categoricals_are_branches(tmp_path, branches):
    actor = module(lambda self, x: [torch.distributions.Categorical(logits=y) for y in branches(x)])
    out, report = adapted(actor, tmp_path, {"agent": {"sensors": [[4]]}})
    assert_plays(out, [X], X.reshape(-1, 2, 2).argmax(2))
    assert list(report.branches) == [2, 2]


def test_a_lazy_layer_without_weights_is_refused():
    with pytest.raises(BridgeError, match="no weights yet"):
        read_source(nn.LazyLinear(2), Spec.load(AGENT))


def lazily_recurrent(self, x):
    y, self.state = self.rnn(x[None], getattr(self, "state", None))
    self.last_action, self.calls = self.head(y[0]), getattr(self, "calls", 0) + 1
    return self.last_action


def test_state_that_starts_as_none_becomes_memory_and_what_is_only_stored_does_not(tmp_path):
    actor = module(lazily_recurrent, rnn=nn.LSTM(4, 4))
    assert list(read_source(actor, Spec.load(AGENT)).memory) == ["self.state.0", "self.state.1"]
    assert_plays(adapted(actor, tmp_path, AGENT)[0], [X], actor.head(actor.rnn(X)[0]))
    assert not hasattr(actor, "state")


def counts(self, x):
    self.steps += 1
    return self.head(x) * self.steps


def test_a_counter_in_a_tensor_becomes_memory(tmp_path):
    actor = module(counts, steps=torch.tensor(0))
    out, _ = adapted(actor, tmp_path, AGENT)
    assert_plays(out, [X], actor.head(X) * torch.arange(1, 7)[:, None])


def starts_from_the_first(self, x):
    self.mean = x if self.mean is None else (self.mean + x) / 2
    return self.head(self.mean)


def grows(self, x):
    self.seen = torch.cat([self.seen, x])
    return self.head(self.seen.mean(0, keepdim=True))


def appends(self, x):
    self.seen.append(x)
    return self.head(sum(self.seen))


@pytest.mark.parametrize(
    ("forward", "parts"),
    [(starts_from_the_first, {"mean": None}), (grows, {"seen": torch.zeros(0, 4)}), (appends, {"seen": []})],
)
def test_state_that_memory_cannot_hold_is_refused(forward, parts):
    with pytest.raises(BridgeError, match="memory cannot hold"):
        read_source(module(forward, **parts), Spec.load(AGENT))


def test_attention_on_a_torch_that_has_no_switch_for_its_fused_kernels(tmp_path, monkeypatch):
    actor = torch_policies.Attention()
    wanted = torch_policies.episode(actor)
    monkeypatch.setattr(isolation, "getattr", lambda *of: None if of[1] == "mha" else getattr(*of), raising=False)
    assert_plays(adapted(actor, tmp_path, torch_policies.SIZED)[0], [torch_policies.X], wanted)
