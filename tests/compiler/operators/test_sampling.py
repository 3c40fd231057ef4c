"""Random operators draw from `epsilon`. Each is judged by its distribution over many agents."""

import math

import numpy as np
import pytest

from mlagents_bridge import adapt
from tests.compiler.harness import adapt_graph, graph_of
from tests.models import normal, parse, run, width

AGENTS = 40_000  # a frequency then has a standard deviation of 0.0025 at most
CLOSE = 0.012
LOGITS = np.array([0.5, -1.0, 1.5, 0.0])
SOFTMAX = np.exp(LOGITS) / np.exp(LOGITS).sum()
SIGMOID = 1 / (1 + np.exp(-LOGITS))
normal_cdf = np.vectorize(lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)

# Nodes that make y, the distribution function of y - x, and its greedy value.
ADDED_NOISE = [
    ("e = RandomNormalLike(x)  y = Add(x, e)", normal_cdf, 0),
    ("e = RandomNormal<shape=[1,4], mean=1.0, scale=0.5>()  y = Add(x, e)", lambda e: normal_cdf((e - 1) / 0.5), 1),
    ("e = RandomUniformLike(x)  y = Add(x, e)", lambda e: e, 0.5),
    ("e = RandomUniform<shape=[1,4], low=-1.0, high=3.0>()  y = Add(x, e)", lambda e: (e + 1) / 4, 1),
]
GUMBEL = "u = RandomUniformLike(x)  l = Log(u)  e = Neg(l)"
CATEGORICAL = {
    "Multinomial": "y = Multinomial<dtype=7>(x)",
    "Multinomial of a log-softmax": "p = Softmax(x)  l = Log(p)  y = Multinomial<dtype=7>(l)",
    "Multinomial behind a guard": "n = Multinomial<dtype=7>(x)  y = Max(n, n)",
    "Gumbel": f"{GUMBEL}  g = Log(e)  s = Sub(x, g)  y = ArgMax<axis=1>(s)",
    "exponential race": f"{GUMBEL}  p = Softmax(x)  s = Div(p, e)  y = ArgMax<axis=1>(s)",
}
SWITCHES = {
    "Bernoulli": "p = Sigmoid(x)  y = Bernoulli<dtype=7>(p)",
    "uniform below p": "p = Sigmoid(x)  u = RandomUniformLike(x)  b = Less(u, p)  y = Cast<to=7>(b)",
}


def play_crowd(path, **feeds):
    """Every agent observes LOGITS, and has noise of its own."""
    feeds = {name: np.tile(row, (AGENTS, 1)) for name, row in {"obs_0": LOGITS, **feeds}.items()}
    return run(path, **feeds, epsilon=normal(AGENTS, width(path, "epsilon")))


def adapt_choice(body, out, branches):
    model = parse(f"(float[1,4] x) => (int64[1,{len(branches)}] y) {{ {body} }}")
    adapt(model, out, {"agent": {"sensors": [[4]], "branches": branches}})
    return out


def assert_independent(draws):
    np.testing.assert_allclose(np.corrcoef(draws.T), np.eye(draws.shape[1]), atol=2 * CLOSE)


@pytest.mark.parametrize(("body", "cdf", "greedy"), ADDED_NOISE)
def test_added_noise_has_its_distribution(body, cdf, greedy, tmp_path):
    adapt_graph(graph_of((1, 4), body), tmp_path / "out.onnx")
    played = play_crowd(tmp_path / "out.onnx")
    draws = played["continuous_actions"] - LOGITS
    assert np.abs(cdf(np.sort(draws, 0)) - np.linspace(0, 1, AGENTS)[:, None]).max() < CLOSE
    assert_independent(draws)
    np.testing.assert_allclose(played["deterministic_continuous_actions"] - LOGITS, greedy, atol=1e-6)


def test_two_random_nodes_draw_apart(tmp_path):
    body = "a = RandomNormalLike(x)  b = RandomNormalLike(x)  c = RandomUniformLike(x)  y = Concat<axis=1>(a, b, c, x)"
    adapt_graph(graph_of((1, 4), body), tmp_path / "out.onnx")
    assert_independent(play_crowd(tmp_path / "out.onnx")["continuous_actions"][:, :12])


@pytest.mark.parametrize("masks", [[1, 1, 1, 1], [1, 1, 0, 1]])
@pytest.mark.parametrize("body", CATEGORICAL.values(), ids=CATEGORICAL)
def test_a_sampled_choice_follows_the_softmax_of_what_is_allowed(body, masks, tmp_path):
    played = play_crowd(adapt_choice(body, tmp_path / "out.onnx", [4]), action_masks=masks)
    frequencies = np.bincount(played["discrete_actions"].ravel(), minlength=4) / AGENTS
    allowed = SOFTMAX * masks
    np.testing.assert_allclose(frequencies, allowed / allowed.sum(), atol=CLOSE)
    assert not frequencies[allowed == 0].any()
    assert (played["deterministic_discrete_actions"] == allowed.argmax()).all()


@pytest.mark.parametrize("body", SWITCHES.values(), ids=SWITCHES)
def test_a_sampled_switch_is_on_with_its_probability(body, tmp_path):
    played = play_crowd(adapt_choice(body, tmp_path / "out.onnx", [2] * 4), action_masks=np.ones(8))
    np.testing.assert_allclose(played["discrete_actions"].mean(0), SIGMOID, atol=CLOSE)
    assert_independent(played["discrete_actions"])
    assert (played["deterministic_discrete_actions"] == (LOGITS > 0)).all()
