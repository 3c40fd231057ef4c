"""What Unity needs of the package on disk."""

import json
import re

from tests.csharp import CORE
from tests.unity_package.metas import PACKAGE, guid, imported

FILES = imported(PACKAGE)
ASSEMBLIES = [json.loads(path.read_text()) for path in FILES if path.suffix == ".asmdef"]


def test_every_asset_has_a_meta_file():
    metas = {path for path in FILES if path.suffix == ".meta"}
    assert {path.with_suffix("") for path in metas} == set(FILES) - metas, "run python -m tests.unity_package.metas"


def test_no_guid_is_used_twice_in_the_package_and_the_sample():
    guids = [guid(path) for path in FILES + imported(PACKAGE.with_name("unity_sample")) if path.suffix == ".meta"]
    assert len(set(guids)) == len(guids)


def test_the_package_brings_no_inference_engine_and_names_none():
    dependencies = json.loads((PACKAGE / "package.json").read_text())["dependencies"]
    assert all(name.startswith("com.unity.modules.") for name in dependencies)
    referenced = {name for assembly in ASSEMBLIES for name in assembly["references"]}
    assert referenced - {assembly["name"] for assembly in ASSEMBLIES} == {"Unity.ML-Agents"}
    for script in PACKAGE.rglob("*.cs"):
        code = re.sub(r"//.*", "", script.read_text(encoding="utf-8"))
        assert not re.search(r"Unity\.(Barracuda|Sentis|InferenceEngine)|\b(NNModel|ModelAsset)\b", code), script


def test_without_ml_agents_only_the_assembly_that_says_so_is_compiled():
    for assembly in ASSEMBLIES:
        (version,) = assembly["versionDefines"]
        assert version["name"] == "com.unity.ml-agents"
        assert assembly.get("defineConstraints") == ([version["define"]] if assembly["references"] else None)
    assert f"#if !{version['define']}\n" in (PACKAGE / "Editor" / "Setup" / "MissingMLAgents.cs").read_text()


def test_the_core_uses_nothing_of_unity():
    assert [path.name for path in CORE.glob("*.cs") if "using Unity" in path.read_text(encoding="utf-8")] == []
