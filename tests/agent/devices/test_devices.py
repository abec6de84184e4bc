"""What a GPU needs of an update. Only the last tests need one."""

import sys
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from toys import Catch, iterate_steps, make_trainer, sample_batch, shrink_recipe, spend_budget

from qcade.agent.devices.graphs import make_capturable
from qcade.agent.devices.hardware import Hardware, choose_hardware
from qcade.agent.devices.transfer import PackedUpload
from qcade.agent.recipes.catalogue import RECIPES
from qcade.agent.runs.planning import plan_run
from qcade.agent.training.resources import fit_to_machine
from qcade.common.errors import QcadeError

FOUND = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
GPUS = [
    pytest.param(name, marks=pytest.mark.skipif(not found, reason=f"needs {name}"))
    for name, found in FOUND.items()
]
every_recipe = pytest.mark.parametrize("name", RECIPES)


def make_device_trainer(device, recipe, frames, bf16=False, buffer_device=None):
    # An index makes the device compare equal to that of its tensors.
    hardware = Hardware(torch.empty(0, device=device).device, bf16, cores=1)
    buffer_device = buffer_device and torch.empty(0, device=buffer_device).device
    return make_trainer(Catch, recipe, frames, hardware=hardware, buffer_device=buffer_device)


def make_filled_trainer(name, device="cpu"):
    """A trainer whose buffer is ready, and which has made no update."""
    recipe = shrink_recipe(RECIPES[name].recipe, warmup_frames=1000)
    trainer = make_device_trainer(device, recipe, frames=1000)
    for _ in iterate_steps(trainer):
        if trainer.buffer.storage.row_count > recipe.rollout_steps:
            return trainer


def compute_loss(trainer, batch):
    return trainer.learner.loss(batch, trainer.learner.network, trainer.learner.target)


@every_recipe
def test_loss_has_no_graph_break(name):
    trainer = make_filled_trainer(name)
    trainer.learner.network.eval()  # Otherwise spectral norm's estimate changes between calls.
    batch = sample_batch(trainer.buffer)
    torch.compiler.reset()
    compiled = torch.compile(partial(compute_loss, trainer), backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(batch), compute_loss(trainer, batch))


def test_packed_upload_round_trip():
    arrays = [
        np.arange(6, dtype=np.uint8).reshape(2, 3),
        np.array(0.5, np.float32),
        np.array([True, False, True]),
        np.arange(10)[::2],
    ]
    upload = PackedUpload(arrays, torch.device("cpu"))
    upload.copy_arrays(arrays)
    for tensor, array in zip(upload.tensors, arrays, strict=True):
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


class DeviceTypes(TorchDispatchMode):
    """Collects the type of every tensor made on the meta device."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        # These two have no meta kernel in every version. They only write in place.
        if operation.__name__.startswith(("_fused_adam", "_fused_sgd")):
            assert all(item.is_meta for item in tree_leaves(args) if torch.is_tensor(item))
            return None
        result = operation(*args, **kwargs or {})
        tensors = filter(torch.is_tensor, tree_leaves(result))
        self.seen |= {item.dtype for item in tensors if item.is_meta}
        return result


@every_recipe
def test_update_has_no_host_read_or_float64(name, monkeypatch):
    """The meta device holds no values, so a read or a shape that depends on them raises."""
    for optimizer in (torch.optim.Adam, torch.optim.SGD):
        module = sys.modules[optimizer.__module__]
        monkeypatch.setattr(module, "_device_dtype_check_for_fused", lambda *_, **__: None)
    real_autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda _, *args, **kw: real_autocast("cpu", *args, **kw))
    with DeviceTypes() as types:
        trainer = make_filled_trainer(name, "meta")
        for _ in range(2):
            trainer.update_network()
    assert trainer.learner.update_count == 2
    assert torch.float32 in types.seen and torch.float64 not in types.seen


@every_recipe
@pytest.mark.parametrize("device", GPUS)
def test_gpu_update_matches_cpu(name, device):
    outputs = []
    for trainer in (make_filled_trainer(name), make_filled_trainer(name, device)):
        trainer.update_network()
        summary = trainer.learner.metrics.read_summary(1)
        outputs.append((summary.loss, summary.mean_q, trainer.buffer.state_dict()))
    torch.testing.assert_close(*outputs, check_device=False, atol=0.01, rtol=0.01)


@every_recipe
@pytest.mark.parametrize("device", GPUS[:1])
def test_cuda_update_does_not_synchronise(name, device, monkeypatch):
    monkeypatch.setenv("QCADE_CUDA_GRAPHS", "0")  # A replayed graph would hide a synchronisation.
    trainer = make_filled_trainer(name, device)
    for _ in range(5):
        trainer.update_network()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.update_network()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.learner.metrics.read_summary(6).loss > 0


@pytest.mark.parametrize("name", ["textbook", "nature", "fast"])
def test_tensor_learning_rates_match_floats(name):
    plain, capturable = make_filled_trainer(name), make_filled_trainer(name)
    make_capturable(capturable.learner.optimizers, torch.device("cpu"))
    for trainer in (plain, capturable):
        trainer.learner.scale_learning_rates(0.5)
        trainer.update_network()
    torch.testing.assert_close(
        capturable.learner.network.state_dict(), plain.learner.network.state_dict()
    )


@every_recipe
@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("device", GPUS[:1])
def test_cuda_graph_training_matches_eager(name, bf16, device, monkeypatch):
    """The whole loop, while learning rates decay and the buffer wraps around."""
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    recipe = shrink_recipe(RECIPES[name].recipe, warmup_frames=100, replay_size=200, decay_share=1)
    recipe = recipe.with_settings({"env_groups": min(recipe.envs, 2)})
    results = []
    for graphs in ("0", "1"):
        monkeypatch.setenv("QCADE_CUDA_GRAPHS", graphs)
        trainer = make_device_trainer(device, recipe, frames=300, bf16=bf16)
        if graphs == "0":  # A learning rate stored as a float rounds differently.
            make_capturable(trainer.learner.optimizers, trainer.hardware.device)
        scores = spend_budget(trainer)
        assert trainer.learner.update_count > 20
        results.append((scores, trainer.learner.state_dict(), trainer.buffer.state_dict()))
    torch.testing.assert_close(results[1], results[0])


@pytest.mark.parametrize("graphs", ["0", "1"])
@pytest.mark.parametrize("is_buffer_on_gpu", [True, False])
@pytest.mark.parametrize("device", GPUS)
def test_gpu_training_learns(device, is_buffer_on_gpu, graphs, monkeypatch):
    monkeypatch.setenv("QCADE_CUDA_GRAPHS", graphs)
    recipe = shrink_recipe(RECIPES["baseline"].recipe, learning_rate=1e-3, priority_exponent=0.5)
    trainer = make_device_trainer(
        device, recipe, 8000, buffer_device=device if is_buffer_on_gpu else "cpu"
    )
    assert np.mean(spend_budget(trainer)[-200:]) > 0.8


@pytest.mark.parametrize("device", GPUS[:1])
def test_cuda_buffer_placement(device, tmp_path, monkeypatch):
    def fit(free_bytes):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free_bytes, free_bytes))
        return fit_to_machine(plan_run("pong")[0], choose_hardware(device), tmp_path, True)

    assert fit(4e9).buffer_device.type == "cuda"
    assert fit(1e9).buffer_device.type == "cpu"
    with pytest.raises(QcadeError, match="more than the GPU has free"):
        fit(1e8)
