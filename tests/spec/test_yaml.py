"""Spec files as people save and type them, with PyYAML's C parser and with its Python one."""

import unicodedata

import pytest
import yaml

from mlagents_bridge.errors import LimitError, SpecError
from mlagents_bridge.files import yaml_text
from mlagents_bridge.spec.loader import load_spec, parse_spec
from mlagents_bridge.spec.steps import Scale

CLEAN = "# café\ninputs:\n  été: {from: obs_0, then: [{scale: 1e-8}]}\nactions:\n  continuous:\n    from: mu\n"
ASCII = CLEAN.replace("é", "e")


@pytest.fixture(autouse=True, params=["CSafeLoader", "SafeLoader"])
def each_parser(request, monkeypatch):
    monkeypatch.setattr(yaml_text, "_Parser", getattr(yaml, request.param, yaml.SafeLoader))


SAVED = {
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "two marks": f"\ufeff\ufeff{CLEAN}".encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "no-break spaces": CLEAN.replace(" ", "\xa0").encode(),
    "trailing blanks": CLEAN.replace("\n", " \t\n").encode(),
    "a line of tabs": CLEAN.replace("actions", "\t\n\t# note\nactions").encode(),
    "document markers": f"---\n{CLEAN}---\n".encode(),
    "end of file mark": f"{CLEAN}\x1a".encode(),
    "controls in a comment": f"{CLEAN}# \x1b\x85\u2028 rest\n".encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_it_was_saved_a_spec_is_the_same(tmp_path, how):
    (tmp_path / "a.yaml").write_bytes(SAVED[how])
    assert load_spec(tmp_path / "a.yaml") == parse_spec(CLEAN)


@pytest.mark.parametrize(
    "comment",
    [
        "训练的记录".encode("gb18030"),
        "学習の記録".encode("cp932"),
        "한국어 주석입니다".encode("cp949"),
        "это комментарий".encode("cp1251"),
        b"\x93quoted\x94 " + "café".encode(),
    ],
    ids=["chinese", "japanese", "korean", "russian", "1252 and utf-8"],
)
def test_a_comment_in_any_encoding_does_no_harm(tmp_path, comment):
    (tmp_path / "a.yaml").write_bytes(b"# " + comment + b"\n" + ASCII.encode())
    assert load_spec(tmp_path / "a.yaml") == parse_spec(ASCII)


def test_a_path_that_two_encodings_garble_is_a_missing_file(tmp_path):
    (tmp_path / "é.pkl").touch()
    text = "inputs: {x: {from: obs_0, then: [{normalize: {file: é.pkl}}]}}"
    (tmp_path / "a.yaml").write_bytes(b"# \x93quoted\x94\n" + text.encode())
    with pytest.raises(SpecError, match=r"^a\.yaml:2: .*does not exist"):
        load_spec(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    "written",
    [
        "runs/new é/x.demo",
        r"runs\new é\x.demo",
        r"'.\runs\new é\x.demo'",
        r'"runs\new é\x.demo"',
        r'"runs\\new \xe9\\x.demo"',
        unicodedata.normalize("NFD", "runs/new é/x.demo"),
    ],
)
def test_a_path_is_found_from_the_spec_however_it_is_written(tmp_path, written):
    demo = tmp_path / "runs" / "new é" / "x.demo"
    demo.parent.mkdir(parents=True)
    demo.touch()
    (tmp_path / "a.yaml").write_text(f"agent: {written}\n", encoding="utf-8")
    assert load_spec(tmp_path / "a.yaml").agent_file.samefile(demo)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("actions:\n\tsample: true", 2, "tab"),
        ("actions:\n  sample: true\n\tdiscrete: {}", 3, "tab"),
        ("target: any\ninputs:\ntarget: any", 3, "given twice; the first is at a.yaml:1"),
        ("inputs:\n  53: obs_0\n  '53': obs_1", 3, "given twice"),
        ("inputs:\n  x: {from: obs_0[0:3]}", 2, r"in quotes: 'obs_0\[0:3\]'"),
        ("inputs:\n  x: [obs_1, obs_0[:3]]", 2, r"in quotes: 'obs_0\[:3\]'"),
        ("inputs:\n  x: {from: obs_0\nactions: {}", 2, "not closed"),
        ("inputs:\n  x: 'obs_0\nactions: {}", 2, "not closed"),
        ("inputs:\n    x: obs_0\n  y: obs_1", 3, "indentation"),
        ("target: any\nactions\ninputs: {}", 2, "a colon and a space"),
        ("target: any\n---\ntarget: sentis", 3, "second YAML document"),
        ("target: any\nagent: !!python/object/apply:os.getcwd []", 2, "YAML tag"),
        ("inputs: &a\n  x: *a", 2, "no finished &anchor"),
        ("target: any\ninputs: \x01", 2, "control character"),
        ("```yaml\ntarget: any\n```", 1, "Remove the ``` lines"),
        ("inputs:\n  [a]: obs_0", 2, "a key must be a name"),
    ],
)
def test_bad_yaml_names_its_line(text, line, cause):
    with pytest.raises(SpecError, match=rf"^a\.yaml:{line}: .*{cause}"):
        parse_spec(text, "a.yaml")


def test_aliases_merges_and_dumped_tuples_are_read():
    spec = parse_spec(
        "inputs:\n  a: &a {from: obs_0, then: [{scale: !!python/tuple [1, 2]}]}\n  b: *a\n  c: {<<: *a, from: obs_1}"
    )
    assert spec.inputs["a"] == spec.inputs["b"]
    assert (spec.inputs["c"].parts[0].name, spec.inputs["c"].then) == ("obs_1", (Scale((1, 2)),))


def test_an_anchor_may_be_defined_again():
    spec = parse_spec("inputs: {a: &s obs_0, b: *s, c: &s obs_1, d: *s}")
    assert [feed.parts[0].name for feed in spec.inputs.values()] == ["obs_0", "obs_0", "obs_1", "obs_1"]


def test_the_first_of_two_merges_wins():
    spec = parse_spec("inputs: {<<: [{a: obs_0}, {b: obs_1, a: obs_2}]}")
    assert [(name, feed.parts[0].name) for name, feed in spec.inputs.items()] == [("a", "obs_0"), ("b", "obs_1")]


def test_a_number_tagged_as_text_is_a_name():
    assert parse_spec("actions: {continuous: {std: !!str 1e3}}").continuous.std.name == "1e3"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(20)), "values"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(40)), "nested"),
        ("inputs: " + "[" * 100, "nested"),
    ],
    ids=["wide aliases", "deep aliases", "brackets"],
)
def test_expansion_and_nesting_are_limited(text, cause):
    with pytest.raises(LimitError, match=cause):
        parse_spec(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le"])
@pytest.mark.parametrize("folder", ["vélo", "élève", "île", "año", "São João", "größe", "Åsa"])
def test_an_accented_path_is_read_as_it_was_written(tmp_path, folder, encoding):
    (tmp_path / "a.yaml").write_bytes(f"agent: {folder}/Ball.prefab".encode(encoding))
    assert load_spec(tmp_path / "a.yaml").agent_file == tmp_path / folder / "Ball.prefab"
