"""What Unity needs of a package on disk."""

import json
import re
from pathlib import Path

SAMPLE = Path(__file__).parents[2] / "unity_sample"
IMPORTED = [
    path
    for path in SAMPLE.rglob("*")
    if not any(part.endswith("~") or part.startswith(".") for part in path.relative_to(SAMPLE).parts)
]


def test_every_asset_has_a_meta_file_with_its_own_guid():
    metas = [path for path in IMPORTED if path.suffix == ".meta"]
    assert {path.with_suffix("") for path in metas} == set(IMPORTED) - set(metas)
    assert len({re.search(r"^guid: ([0-9a-f]{32})$", path.read_text(), re.M)[1] for path in metas}) == len(metas)


def test_the_menu_item_loads_the_only_model_that_unity_imports():
    (model,) = (path for path in IMPORTED if path.suffix == ".onnx")
    package = json.loads((SAMPLE / "package.json").read_text())["name"]
    asset = f'"Packages/{package}/{model.relative_to(SAMPLE).as_posix()}"'
    assert asset in (SAMPLE / "Editor" / "CartPoleScene.cs").read_text()


def test_the_assemblies_need_no_inference_engine_by_name():
    assemblies = [json.loads(path.read_text()) for path in IMPORTED if path.suffix == ".asmdef"]
    referenced = {name for assembly in assemblies for name in assembly["references"]}
    assert referenced - {assembly["name"] for assembly in assemblies} == {"Unity.ML-Agents"}


def test_the_sample_pulls_in_no_engine_and_waits_for_ml_agents():
    """ML-Agents 2.0.1 depends on Barracuda, and Unity imports no ONNX file if Sentis is there too."""
    needed = json.loads((SAMPLE / "package.json").read_text())["dependencies"]
    assert all(name.startswith("com.unity.modules.") for name in needed)
    for assembly in (json.loads(path.read_text()) for path in IMPORTED if path.suffix == ".asmdef"):
        (condition,) = assembly["versionDefines"]
        assert (condition["name"], [condition["define"]]) == ("com.unity.ml-agents", assembly["defineConstraints"])
