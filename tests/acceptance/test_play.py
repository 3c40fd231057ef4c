import json

from mlagents_bridge.cli import main


def test_the_trained_cartpole_policy_scores_500(shared, tmp_path, capsys):
    case, model = shared / "corpus" / "sb3-ppo-cartpole-trained-dynamo", str(tmp_path / "cartpole.onnx")
    assert main([str(case / "policy.onnx"), model, "--spec", str(case / "spec.yaml")]) == 0
    capsys.readouterr()
    assert main(["play", model, "--gym", "CartPole-v1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["returns"] == [500] * 10
