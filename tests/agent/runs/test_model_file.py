import json
import random
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from msgspec.structs import replace
from runs import FIXTURES, have_same_weights

import qcade
from qcade.agent.runs.model_file import read_model
from qcade.agent.runs.tensor_files import write_tensors

MODEL = FIXTURES / "run-v1" / "model.safetensors"


def rewrite_model(tmp_path, version=1, drop=None, **changes):
    header, network = read_model(MODEL)
    header = replace(header, **{k: replace(getattr(header, k), **v) for k, v in changes.items()})
    weights = {name: value for name, value in network.state_dict().items() if name != drop}
    write_tensors(tmp_path / "model", "model", version, header, weights)
    return tmp_path / "model"


def test_version_1_model_q_values():
    agent = qcade.load(MODEL)
    observation, _ = agent.make_env().reset(seed=0, options={"noops": 5})
    expected = json.loads((FIXTURES / "model-v1-q-values.json").read_text())
    np.testing.assert_allclose(agent.q_values(observation), expected, atol=1e-4)


def test_model_save_and_load_round_trip(tmp_path):
    agent = qcade.Agent.untrained("breakout", "strong", hidden=16, width=1)
    agent.save(tmp_path / "agent.safetensors")
    loaded = qcade.load(tmp_path / "agent.safetensors")
    assert have_same_weights(agent, loaded)
    assert (loaded.env_config, loaded.objective) == (agent.env_config, agent.objective)


@pytest.mark.parametrize("seed", range(4))
def test_load_rejects_corrupt_file(tmp_path, seed):
    rng, contents, path = random.Random(seed), MODEL.read_bytes(), tmp_path / "damaged"
    header_end = 8 + int.from_bytes(contents[:8], "little")
    for _ in range(60):
        offset = rng.randrange(rng.choice([8, header_end - 8, len(contents)]))
        flipped = bytes([contents[offset] ^ rng.randrange(1, 256)])
        path.write_bytes(contents[:offset] + rng.choice([b"", flipped + contents[offset + 1 :]]))
        with pytest.raises(qcade.FileError) as error:
            qcade.load(path)
        assert len(str(error.value).replace(str(path), "")) < 200


def test_load_rejects_foreign_file_without_unpickling(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "executed").touch, ()

    torch.save(Payload(), tmp_path / "pickle")
    safetensors.torch.save_file({"weight": torch.ones(1)}, tmp_path / "other")
    (tmp_path / "empty").touch()
    for name in ("pickle", "other", "empty"):
        with pytest.raises(qcade.FileError, match="not a qcade model"):
            qcade.load(tmp_path / name)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3}, "Upgrade qcade"),
        ({"drop": "head.actions.bias"}, "don't fit"),
        ({"architecture": {"dense": (65_536,) * 16}}, "don't fit"),
        ({"architecture": {"dense": (10**12,)}}, "damaged"),
        ({"environment": {"stack": 10**9}}, "damaged"),
        ({"environment": {"game": "warlords"}}, "warlords"),
        ({"environment": {"game": "freeway"}}, "actions"),
    ],
)
def test_load_validates_header_against_weights(tmp_path, changes, message):
    with pytest.raises(qcade.QcadeError, match=message):
        qcade.load(rewrite_model(tmp_path, **changes))


def test_load_imports_no_named_module(tmp_path, monkeypatch):
    (tmp_path / "named_by_a_file.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    path = rewrite_model(tmp_path, environment={"game": "named_by_a_file:X-v0", "kind": "pixels"})
    with pytest.raises(qcade.QcadeError, match=r"env.named_by_a_file:X-v0"):
        qcade.load(path).make_env()
    assert "named_by_a_file" not in sys.modules
