import codecs

import pytest

from mlagents_bridge import BridgeError, limits
from mlagents_bridge.errors import LimitError
from mlagents_bridge.sources.settings import Settings
from mlagents_bridge.sources.settings_search import find_settings

TEXT = "# réglages\nbase: &base {activation: elu}\nactor:\n  <<: *base\n  dims: !!python/tuple [8, 6]\n  clip: 1e2\n"


def load(folder, data):
    (folder / "agent.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return Settings.load(folder / "agent.yaml")


@pytest.mark.parametrize(
    "data",
    [TEXT, codecs.BOM_UTF8 + TEXT.encode(), TEXT.encode("utf-16"), TEXT.encode("cp1252"), TEXT.replace("\n", "\r\n")],
)
def test_however_it_was_saved(tmp_path, data):
    actor = load(tmp_path, data).section("actor")
    assert (actor.text("activation"), actor.numbers("dims"), actor.number("clip")) == ("elu", [8, 6], 100)


@pytest.mark.parametrize("name", ["哺甲宽草" * 3, "禾翻煎彬" * 9])
def test_rare_chinese_characters_are_still_read_as_utf_8(tmp_path, name):
    others = "".join(f"setting_{index}: {index}\n" for index in range(60))
    assert load(tmp_path, f"name: {name}\n{others}").text("name") == name


def test_rl_zoos_ordered_dictionary(tmp_path):
    settings = load(tmp_path, "!!python/object/apply:collections.OrderedDict\n- - - frame_stack\n    - 4\n")
    assert settings.number("frame_stack") == 4


def test_references_are_followed_and_a_cycle_ends(tmp_path):
    settings = load(tmp_path, "a: ${b.c}\nb:\n  c: ${.d}\n  d: ${..e}\ne: relu\nloop: ${loop}\n")
    assert settings.text("a") == "relu"
    with pytest.raises(BridgeError, match="only the trainer"):
        settings.text("loop")


def test_broken_yaml_gives_its_line(tmp_path):
    with pytest.raises(BridgeError, match=r"agent\.yaml:2"):
        load(tmp_path, "a: 1\nb: c: d\n")


def test_aliases_are_not_expanded(tmp_path):
    levels = [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 25)]
    with pytest.raises(BridgeError, match="must be one word"):
        load(tmp_path, "\n".join(["a0: &a0 x", *levels])).text("a24")


@pytest.mark.parametrize("text", ["a: " + "[" * 100, "#" * (limits.SPEC_BYTES + 1)], ids=["deep", "large"])
def test_limits(tmp_path, text):
    with pytest.raises(LimitError):
        load(tmp_path, text)


def test_two_files_that_fit_are_not_chosen_between(tmp_path):
    for name in ("ant", "cartpole"):
        (tmp_path / f"{name}.yaml").write_text("actor: 1")
    (tmp_path / "notes.yaml").write_text("{")
    assert find_settings(tmp_path / "ant.pt", None, lambda _: True, "rsl_rl").path.name == "ant.yaml"
    with pytest.raises(BridgeError, match=r"ant\.yaml and cartpole\.yaml"):
        find_settings(tmp_path / "model.pt", None, lambda _: True, "rsl_rl")


def test_json_may_escape_an_emoji(tmp_path):
    assert load(tmp_path, '{"name": "go \\ud83d\\udc15"}').text("name") == "go \N{DOG}"
