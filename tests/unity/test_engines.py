import pytest

from mlagents_bridge.errors import SpecError
from mlagents_bridge.unity.engines import ENGINES, describe, engines_of, engines_of_release, whitelist


def test_a_whitelist_is_what_every_engine_of_the_target_imports():
    assert "Gemm" in whitelist("any")
    assert {"Erf", "LayerNormalization"} <= whitelist("sentis") - whitelist("barracuda")
    assert "MirrorPad" in whitelist("barracuda") - whitelist("sentis")
    assert "Mish" in ENGINES[-1].operators - whitelist("sentis")
    assert not any("GRU" in engine.operators for engine in ENGINES)


@pytest.mark.parametrize(
    ("release", "keys"),
    [
        ("2.0.1", ["barracuda-2.0"]),
        ("2.3.0-exp.3", ["barracuda-3.0"]),
        ("2.2.1-exp.1", ["barracuda-2.0", "barracuda-3.0"]),
        ("3.0.0-exp.1", ["sentis-1.2"]),
        ("3.0.0", ["sentis-2.1"]),
        ("4.0", ["inference-2.2", "inference-2.4"]),
        ("Sentis", [engine.key for engine in engines_of("sentis")]),
    ],
)
def test_a_release_has_its_own_engines(release, keys):
    assert [engine.key for engine in engines_of_release(release)] == keys


def test_a_release_before_2_is_refused():
    with pytest.raises(SpecError, match=r"2\.0 or later"):
        engines_of_release("1.0.8")


def test_engines_are_described_in_order_with_their_releases():
    assert describe([ENGINES[3], ENGINES[0]]) == "Barracuda 2.0, Sentis 2.1 (ML-Agents 2.0, 3.0)"
    assert describe(ENGINES) == "Barracuda 2.0 to Inference Engine 2.4 (ML-Agents 2.0 to 4.0)"
