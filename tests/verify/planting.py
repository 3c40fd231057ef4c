"""Seeded policies, and faults to plant in their adapted models."""

from unittest import mock

import numpy as np
import onnx
from onnx import numpy_helper

from mlagents_bridge import BridgeError, adapt
from mlagents_bridge.graph.model import Model
from mlagents_bridge.graph.runtime import Session
from mlagents_bridge.verify.proof import prove
from tests.models import parse, width

HARMFUL = 0.05  # of the decisions
CHANGED = 1e-3  # in a continuous action


def policy(random, inputs, body, features, discrete, state="", **weights):
    """`body` computes `h`, and a last layer is added. Its weights may be tiny, as they are early in training."""
    size, gain = int(random.integers(2, 5)), random.choice([0.01, 1, 3])
    last = (gain * random.standard_normal((size, features)) / np.sqrt(features)).astype("f4")
    ending = random.choice(["Identity", "Softmax", "ArgMax<axis=1>"] if discrete else ["Identity", "Tanh"])
    output = "int64[N,1]" if ending.startswith("ArgMax") else f"float[N,{size}]"
    model = parse(
        f"({inputs}) => ({output} action{state}) {{ {body}  y = Gemm<transB=1>(h, w, b)  action = {ending}(y) }}",
        seed=random.integers(1000), w=last, b=last[:, 0] / 4, **weights,
    )  # fmt: skip
    kind = {"Identity": "logits", "Softmax": "probabilities"}.get(ending, "indices")
    head = {"discrete": {"from": "action", "kind": kind}} if discrete else {"continuous": {"from": "action"}}
    return model, {"actions": head}


def vector_policy(random, discrete):
    size, units, f = int(random.integers(3, 12)), int(random.choice([8, 32])), random.choice(["Tanh", "Relu", "Elu"])
    body = f"a = Gemm<transB=1>(obs, w1, b1)  c = {f}(a)  d = Gemm<transB=1>(c, w2, b2)  h = {f}(d)"
    weights = {"w1": (units, size), "b1": (units,), "w2": (units, units), "b2": (units,)}
    model, spec = policy(random, f"float[N,{size}] obs", body, units, discrete, **weights)
    statistics = {"mean": random.normal(size=size).tolist(), "std": random.uniform(0.5, 2, size).tolist(), "clip": 2}
    return model, spec | {"inputs": {"obs": {"from": "obs_0", "then": [{"normalize": statistics}]}}}


def image_policy(random):
    channels, side = int(random.choice([1, 3])), int(random.choice([20, 36]))
    body = """a = Conv<strides=[4,4]>(obs, k1, b1)  c = Relu(a)  d = Conv<pads=[1,1,1,1]>(c, k2, b2)  e = Relu(d)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(e)  f = Flatten(p)  g = Gemm<transB=1>(f, w3, b3)  h = Relu(g)"""
    kernels = {"k1": (4, channels, 8, 8), "k2": (6, 4, 3, 3)}
    weights = {k: (random.standard_normal(s) * np.sqrt(2 / np.prod(s[1:]))).astype("f4") for k, s in kernels.items()}
    weights |= {"b1": (4,), "b2": (6,), "w3": (16, 6 * (side // 8) ** 2), "b3": (16,)}
    inputs = f"float[N,{channels},{side},{side}] obs"
    model, spec = policy(random, inputs, body, 16, random.random() < 0.75, **weights)
    return model, spec | {"agent": {"sensors": [[channels, side, side]]}, "inputs": {"obs": "obs_0"}}


def memory_policy(random):
    """A gated state that may change slowly, after a history of the observations."""
    frames = int(random.integers(1, 4))
    body = """x = Concat<axis=1>(obs, before)  a = Gemm<transB=1>(x, w1, b1)  new = Tanh(a)
        c = Gemm<transB=1>(x, w2, b2)  gate = Sigmoid(c)  d = Sub(new, before)  e = Mul(gate, d)
        after = Add(before, e)  h = Tanh(after)"""
    weights = {"w1": (8, 3 * frames + 8), "b1": (8,), "w2": (8, 3 * frames + 8)}
    weights["b2"] = np.full(8, random.choice([0, -3]), "f4")
    inputs = f"float[N,{3 * frames}] obs, float[N,8] before"
    model, spec = policy(random, inputs, body, 8, random.random() < 0.5, ", float[N,8] after", **weights)
    feed = {"from": "obs_0", "then": [{"history": frames}]}
    return model, spec | {"agent": {"sensors": [[3]]}, "inputs": {"obs": feed}, "memory": {"before": "after"}}


POLICIES = {
    "continuous": lambda random: vector_policy(random, False),
    "discrete": lambda random: vector_policy(random, True),
    "image": image_policy,
    "memory": memory_policy,
}


def with_element(array, index, value):
    changed = array.copy()
    changed[index] = value
    return changed


WEIGHT_FAULTS = {
    "scaled": lambda random, w: w * random.choice([0.5, 0.9, 0.99, 1.1, 2]),
    "noisy": lambda random, w: w + random.choice([0.01, 0.1]) * w.std() * random.standard_normal(w.shape),
    "lost": lambda random, w: w * 0,
    "negated": lambda random, w: -w,
    "reversed": lambda random, w: np.flip(w, random.integers(w.ndim)),
    "shifted": lambda random, w: np.roll(w, 1, random.integers(w.ndim)),
    "one unit lost": lambda random, w: with_element(w, random.integers(len(w)), 0),
    "one number wrong": lambda random, w: with_element(w, tuple(random.integers(w.shape)), 3 * np.abs(w).max()),
}
OTHER_OPERATOR = {
    "Tanh": "Sigmoid", "Sigmoid": "Tanh", "Relu": "Abs", "Elu": "Relu", "MaxPool": "AveragePool",
    "Add": "Sub", "Sub": "Add", "Mul": "Add", "Div": "Mul",
}  # fmt: skip


def plant(random, sound):
    """A copy of the model with one fault, and what that is."""
    model = onnx.ModelProto()
    model.CopyFrom(sound)
    read = {name for node in model.graph.node if node.op_type != "Identity" for name in node.input}
    weights = [w for w in model.graph.initializer if w.data_type == w.FLOAT and w.dims and w.name in read]
    if random.random() < 0.75:
        tensor, fault = weights[random.integers(len(weights))], random.choice(list(WEIGHT_FAULTS))
        with np.errstate(all="ignore"):
            array = WEIGHT_FAULTS[fault](random, numpy_helper.to_array(tensor)).astype("f4")
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
        return model, f"{tensor.name}: {fault}"
    nodes = [node for node in model.graph.node if node.op_type in (*OTHER_OPERATOR, "Concat", "Clip")]
    node = nodes[random.integers(len(nodes))]
    if node.op_type == "Concat":
        node.input.reverse()
    elif node.op_type == "Clip":
        node.attribute[random.integers(len(node.attribute))].f *= random.choice([0.5, 2])
    else:
        node.op_type = OTHER_OPERATOR[node.op_type]
        del node.attribute[: 1 if node.op_type == "Relu" else 0]
    return model, f"{node.output[0]}: a wrong {node.op_type}"


def observations(random, shape):
    """Not the proof's own: vectors are uniform, and an image is a bright square on a noisy background."""
    if len(shape) < 4:
        return random.uniform(-2, 2, shape)
    images = random.uniform(0, 0.6, (*shape[:2], 1, 1)) + random.uniform(0, 0.2, shape)
    for image, (row, column) in zip(
        images, random.integers(0, np.array(shape[2:]) * 2 // 3, (len(images), 2)), strict=True
    ):
        image[:, row : row + shape[2] // 3, column : column + shape[3] // 3] = random.uniform(0.5, 1, (shape[1], 1, 1))
    return images


def greedy_actions(model, steps):
    """A row for each decision."""
    sizes = {value.name: value.type.tensor_type.shape.dim[-1].dim_value for value in model.graph.input}
    session, agents, rows = Session(Model.of(model)), len(steps[0]["obs_0"]), []
    fixed = {name: np.ones((agents, sizes.get(name, 0))) for name in ("action_masks", "epsilon")}
    memory = np.zeros((agents, 1, sizes.get("recurrent_in", 0)))
    for seen in steps:
        feeds = {**seen, **fixed, "recurrent_in": memory}
        found = session.run_known({name: x.astype("f4") for name, x in feeds.items()})
        memory = found.get("recurrent_out", memory)
        rows.append(np.hstack([x for name, x in found.items() if name.startswith("deterministic")]))
    return np.vstack(rows)


def harmful_faults(random, source, spec, out, tries):
    """Yield each planted fault that changes enough decisions, and whether the proof caught it."""
    with mock.patch("mlagents_bridge.pipeline.adapting.prove", wraps=prove) as spy:
        adapt(source, out, spec)
    comparison, sound = spy.call_args.args[0], onnx.load(out)
    assert not is_refused(comparison._replace(result=Model.of(onnx.load(out))))
    length, agents = (20, 10) if width(out, "recurrent_in") else (1, 200)
    shapes = {f"obs_{i}": (agents, *shape) for i, shape in enumerate(comparison.plan.sensors)}
    steps = [{name: observations(random, shape) for name, shape in shapes.items()} for _ in range(length)]
    right = greedy_actions(sound, steps)
    for _ in range(tries):
        broken, fault = plant(random, sound)
        is_same = (np.abs(greedy_actions(broken, steps) - right) <= CHANGED).all(1)
        if 1 - is_same.mean() >= HARMFUL:
            yield fault, is_refused(comparison._replace(result=Model.of(broken)))


def is_refused(comparison):
    try:
        prove(comparison)
    except BridgeError as error:
        return "does not act like the source" in str(error)
    return False
