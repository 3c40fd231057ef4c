"""Random specs. `adapt` holds each result against the core forms and against the spec carried out in numpy."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mlagents_bridge import adapt, check
from tests.models import parse


def numbers(random, size, low, high):
    return random.choice([random.uniform(low, high), [random.uniform(low, high) for _ in range(size)]])


def steps(random, size, for_input):
    """Some steps for `size` columns, and the number of columns after them."""
    then = []
    for _ in range(random.randint(0, 3)):
        bounds = random.choice([[-0.7, 1.5], [[-1 - i for i in range(size)], [0.5 + i for i in range(size)]]])
        spread = {"mean": numbers(random, size, -30, 30), "std": numbers(random, size, 0.2, 20)}
        choices = [
            "tanh",
            "sigmoid",
            {"scale": numbers(random, size, -3, 3)},
            {"offset": numbers(random, size, -3, 3)},
            {"clip": bounds},
            {"rescale": bounds},
            {"normalize": spread | random.choice([{}, {"clip": 2}])},
            {"reorder": random.choices(range(size), k=random.randint(1, size + 1))},
            {"history": {"frames": random.randint(1, 3), "start": random.choice(["zeros", "first"])}},
        ]
        step = random.choice(choices if for_input else choices[:-1])
        then.append(step)
        if isinstance(step, dict):
            size = len(step.get("reorder", range(size))) * step.get("history", {"frames": 1})["frames"]
    return then, size


def source(random, sensors, extra):
    """One entry of a `from` list, and its size."""
    name, shape = random.choice([*((f"obs_{i}", shape) for i, shape in enumerate(sensors)), *extra.items()])
    size = math.prod(shape)
    if len(shape) == 3:
        then = random.sample([{"scale": 2}, "flip_vertical", "channels_last", {"history": 2}], random.randint(0, 3))
        return {"from": name, "then": then}, size * (2 if {"history": 2} in then else 1)
    start = random.randrange(size)
    stop = random.randint(start + 1, size)
    then, size = steps(random, stop - start, True)
    return {"from": f"{name}[{start}:{stop}]", "then": then}, size


def policy(inputs, continuous, scores, batch):
    return parse(
        f"""(float[{batch},{inputs}] obs, float[{batch},5] before) =>
            (float[{batch},{continuous}] mean, float[{batch},{scores}] scores, float[{batch},5] after) {{
            a = Gemm<transB=1>(obs, w, b)  s = Add(a, before)  after = Tanh(s)
            mean = Gemm<transB=1>(after, wm)  scores = Gemm<transB=1>(after, ws) }}""",
        w=(5, inputs), b=(5,), wm=(continuous, 5), ws=(scores, 5),
    )  # fmt: skip


def random_case(random):
    shapes = [[random.randint(1, 6)], [random.randint(1, 6)], [random.randint(1, 3), 3, random.randint(2, 4)]]
    sensors, size = random.sample(shapes, random.randint(1, 3)), random.randint(1, 4)
    branches, flattened = [random.randint(1, 4) for _ in range(random.randint(1, 3))], random.random() < 0.3
    kinds = random.choice([["continuous"], ["discrete"], ["continuous", "discrete"]])
    heads = {
        "continuous": {"from": "mean", "std": numbers(random, size, 0.1, 2), "then": steps(random, size, False)[0]},
        "discrete": {"from": "scores", "kind": "logits", "flattened": flattened},
    }
    extra = {"continuous": ("previous_action", [size]), "discrete": ("action_masks", [sum(branches)])}
    parts = [source(random, sensors, dict(extra[kind] for kind in kinds)) for _ in range(random.randint(1, 3))]
    parts += [({"constant": [0.5]}, 1)] * (len(parts) == 1)  # an image on its own would not be flattened
    then, inputs = steps(random, sum(size for _, size in parts), True)
    spec = {
        "agent": {"sensors": [*sensors, [1]], **({"branches": branches} if "discrete" in kinds else {})},
        "inputs": {"obs": {"from": [part for part, _ in parts], "then": then}},
        "actions": {"sample": random.random() < 0.5, **{kind: heads[kind] for kind in kinds}},
    }
    if random.random() < 0.5:
        spec["memory"] = {"before": "after"}
    else:
        spec["inputs"]["before"] = {"constant": 0.25}
    if random.random() < 0.5:
        spec["episode_start"] = f"obs_{len(sensors)}"
    return policy(inputs, size, (np.prod if flattened else sum)(branches), random.choice(["N", 1, 3])), spec


@given(st.randoms(use_true_random=True))
def test_a_random_spec_is_compiled_proved_and_passes_check(tmp_path_factory, random):
    model, spec = random_case(random)
    out = tmp_path_factory.getbasetemp() / "spec.onnx"
    assert adapt(model, out, spec).decisions_compared >= 4
    assert [
        finding for finding in check(out).findings if finding.level != "note" and finding.code != "memory-leak"
    ] == []
