import json

import numpy as np
import onnx
import onnxruntime
import pytest

import offramp
from offramp.cli import main
from tests.learning.problems import observations_for, random_model


@pytest.mark.parametrize(
    ("algorithm", "count"), [("dqn", 2), ("dqn", 3), ("ddpg", 2), ("ddpg", 3), ("sac", 3)]
)
def test_onnxruntime_picks_the_same_actions(algorithm, count, tmp_path):
    model, path = random_model(algorithm, count), tmp_path / "policy.onnx"
    offramp.export(model, path)
    onnx.checker.check_model(path, full_check=True)
    rows, session = observations_for(model, 10_000), onnxruntime.InferenceSession(path)
    actions, outputs = session.run(["action", "outputs"], {"observations": rows})
    assert len(np.unique(actions)) >= count
    np.testing.assert_allclose(actions, model.act(rows), atol=1e-4)
    np.testing.assert_allclose(outputs, model.outputs(rows), atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["features"]) == list(model.features)


def test_the_command_replaces_no_file_unasked_and_never_the_model(tmp_path, capsys):
    model, out = tmp_path / "model.safetensors", tmp_path / "policy.onnx"
    random_model().save(model)
    command = ["export", str(model), "--out"]
    assert main([*command, str(out), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["opset"] == onnx.load(out).opset_import[0].version == 17
    assert main([*command, str(out)]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert main([*command, str(out), "--overwrite"]) == 0
    assert main([*command, str(tmp_path), "--overwrite"]) == 2
    assert main([*command, str(model), "--overwrite"]) == 2
    assert model.read_bytes() == random_model().to_bytes()
