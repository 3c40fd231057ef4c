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
