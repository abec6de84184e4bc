import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import qcade
from qcade.agent.interop.exporting import export_agent
from qcade.cli import app


@pytest.mark.parametrize("recipe", ["fast", "rainbow", "pqn", "strong"])
def test_onnx_q_values_at_any_batch_size(tmp_path, capfd, recipe):
    agent = qcade.Agent.untrained("pong", recipe, frame_size=48, hidden=32, width=1)
    agent.network.input_mean += 90
    for weight in agent.network.head.parameters():
        weight *= 10
    export_agent(agent, tmp_path / "agent.onnx")
    assert capfd.readouterr() == ("", "")
    assert [path.name for path in tmp_path.iterdir()] == ["agent.onnx"]
    assert (
        str(Path(qcade.__file__).parents[1]).encode() not in (tmp_path / "agent.onnx").read_bytes()
    )

    session = onnxruntime.InferenceSession(tmp_path / "agent.onnx")
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["environment"])
    assert tuple(metadata["action_names"]) == agent.action_names
    for size in (1, 5):
        shape = (size, *agent.env_config.observation_shape)
        observations = np.random.default_rng(size).integers(256, size=shape, dtype=np.uint8)
        (q_values,) = session.run(["q_values"], {"observations": observations})
        np.testing.assert_allclose(q_values, agent.q_values(observations), atol=1e-4, rtol=0)


@pytest.fixture
def model(tmp_path):
    qcade.Agent.untrained("CartPole-v1").save(tmp_path / "model.safetensors")
    return str(tmp_path / "model.safetensors")


def test_export_replaces_file_only_with_force(tmp_path, model):
    output = tmp_path / "copy.safetensors"
    output.write_text("mine")
    with pytest.raises(qcade.FileError, match="--force"):
        app(["export", model, "-o", str(output)])
    assert output.read_text() == "mine"
    app(["export", model, "-o", str(output), "--force"])
    copied, original = (qcade.load(path).q_values(np.ones(4)) for path in (output, model))
    assert np.array_equal(copied, original)


def test_export_rejects_unknown_suffix(tmp_path, model):
    with pytest.raises(qcade.ConfigError, match=r"\.safetensors or \.onnx"):
        app(["export", model, "-o", str(tmp_path / "agent.pt")])


def test_onnx_export_names_missing_packages(tmp_path, model, monkeypatch):
    monkeypatch.setattr("qcade.agent.interop.exporting.find_spec", lambda name: None)
    with pytest.raises(qcade.ResourceError, match="pip install onnx onnxscript"):
        app(["export", model, "-o", str(tmp_path / "agent.onnx")])
