"""Small policies in ONNX text, and short ways to ask what inference makes of them."""

import pytest
import yaml

from mlagents_bridge import Spec
from mlagents_bridge.inference.open_choices import OpenChoiceError
from mlagents_bridge.inference.resolve import Resolver
from mlagents_bridge.sources.reading import read_source
from mlagents_bridge.spec.writer import spec_to_dict
from tests.models import parse, with_literals

CONTINUOUS, DISCRETE = {"actions": {"continuous": {}}}, {"actions": {"discrete": {}}}


def graph(inputs, outputs, body):
    """`inputs` and `outputs` are like "obs[N,6] bool mask[N,4]". A tensor with no type is float."""

    def declared(ports):
        words, result = ports.split(), []
        for before, word in zip(["", *words], words, strict=False):
            if "[" in word:
                name, shape = word.split("[")
                result.append(f"{before if before and '[' not in before else 'float'}[{shape} {name}")
        return ", ".join(result)

    text, weights = with_literals(body)
    return parse(f"({declared(inputs)}) => ({declared(outputs)}) {{ {text} }}", **weights)


def policy(outputs, body, more_inputs=""):
    """Six observed values, `obs`, and a hidden layer of eight, `h`."""
    return graph(f"obs[N,6] {more_inputs}", outputs, f"first = MatMul(obs, W(6,8))  h = Tanh(first)  {body}")


def head(name, size):
    return f" {name} = MatMul(h, W(8,{size})) "


def agent(sensors=None, continuous=0, branches=()):
    sizes = {"continuous": continuous, "branches": list(branches)}
    return {"agent": sizes if sensors is None else {"sensors": sensors, **sizes}}


def resolver(model, spec=None):
    found = Resolver(read_source(model, Spec()), Spec.load(spec or {}))
    found.resolve()
    return found


def inferred(model, spec=None):
    """The completed spec, in the file's form."""
    return spec_to_dict(resolver(model, spec).spec)


def codes(model, spec=None):
    return [finding.code for finding in resolver(model, spec).findings]


def warnings(model, spec=None):
    return [finding.code for finding in resolver(model, spec).findings if finding.level == "warning"]


def roles(model, spec=None):
    return {role.output.name: role.kind for role in resolver(model, spec).roles}


def offered(model, spec=None):
    """The lines that a refusal prints, read back from its text."""
    with pytest.raises(OpenChoiceError) as refusal:
        resolver(model, spec)
    return [line.strip() for line in str(refusal.value).splitlines() if line.startswith("    ")]


def pasted(spec, line):
    return {**(spec or {}), **yaml.safe_load(line)}
