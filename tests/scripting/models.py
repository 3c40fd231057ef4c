"""Models for `mla-adapt script`, and names that would break C# if they were pasted in."""

import numpy as np
import onnx
from hypothesis import strategies as st

from mlagents_bridge import adapt
from mlagents_bridge.scripting.csharp_text import KEYWORDS
from mlagents_bridge.scripting.script_file import write_script
from mlagents_bridge.unity import contract
from mlagents_bridge.unity.description import Description, Joint, Slot, description_metadata
from tests.models import parse

PIECES = [*'"\\\n\r\x85\u2028\u2029\u202e\0\ud800\U000e0001 {}@#;_2é位😀', "*/", "//", "\\u0022", "%{name}", "\n%end\n"]
WORDS = [*sorted(KEYWORDS), "actions", "Actions", "a", "A", "a_2", "action0", "branch0", "Unfilled", "obs_0[0:1]"]
names = st.one_of(st.sampled_from(WORDS), st.lists(st.sampled_from(PIECES + WORDS[-9:])).map("".join), st.text())


def shell(path, shapes, continuous=0, branches=(), description=None, version=3):
    """A model with ML-Agents' inputs and constants, which is all that a script is made from."""
    inputs = ", ".join(f"float[N,{','.join(map(str, shape))}] obs_{i}" for i, shape in enumerate(shapes))
    sizes = {contract.CONTINUOUS_SHAPE: [continuous], contract.DISCRETE_SHAPE: branches, "version_number": [version]}
    text = f"({inputs}) => (float[N,1] y) {{ y = Identity(obs_0) }}"
    text = text.replace("obs_0", contract.OLD_VECTOR) if version == 2 else text
    model = parse(text, **{name: np.array(value, "f4") for name, value in sizes.items()})
    if description:
        model.producer_name = contract.PRODUCER
        onnx.helper.set_model_props(model, {contract.FORMAT_KEY: "1", **description_metadata(description)})
    onnx.save(model, path)
    return path


def named(path, texts):
    """A model with each text as the name of a slot, a sensor, an action, a branch, and a sentence."""
    slots = [Slot(of, i, 1, text) for of in ("obs_0", "continuous", "discrete") for i, text in enumerate(texts)]
    description = Description(tuple(slots), tuple(texts), sensor_names=(texts[0], texts[-1]))
    return shell(path, [[len(texts)], [1]], len(texts), [2] * len(texts), description)


def named_robot(path, texts, **joint):
    """A robot with each text as the name of a joint, a link and a supplied term."""
    start = 13 + 2 * len(texts)
    slots = tuple(Slot("obs_0", start + i, 1, text) for i, text in enumerate(texts))
    description = Description(slots, rate=50, joints=tuple(Joint(text, body=text, **joint) for text in texts))
    return shell(path, [[start + len(texts)]], len(texts), description=description)


def remembering(path, episode_start=None):
    """A sensor of three values, of which the policy reads the first two, with their history."""
    policy = parse("(float[N,4] obs) => (float[N,4] action) { action = Tanh(obs) }")
    spec = {
        "agent": {"sensors": [[3]], "continuous": 4},
        "inputs": {"obs": {"from": "obs_0[0:2]", "then": [{"history": 2}]}},
        "actions": {"continuous": {"from": "action"}},
    }
    adapt(policy, path, spec | ({"episode_start": episode_start} if episode_start else {}))
    return path


def script_of(model, name="Walker"):
    out = model.parent / f"{name}.cs"
    write_script(model, str(out))
    return out.read_text(encoding="utf-8")
