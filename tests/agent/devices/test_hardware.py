import pytest
import torch

from qcade.agent.devices.hardware import choose_hardware, configure_cpu
from qcade.agent.devices.transfer import to_channels_last
from qcade.common.errors import ResourceError


def test_old_driver_falls_back_to_cpu(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert choose_hardware().device.type == "cpu"
    assert "driver is too old" in capsys.readouterr().err
    with pytest.raises(ResourceError, match="driver is too old"):
        choose_hardware("cuda")


def test_denormal_flushing_covers_all_threads_and_is_restored():
    # Large enough to be split between threads.
    values = torch.full((1 << 18,), 2e-38)

    def count_denormals():
        return int((values / 4).view(torch.int32).count_nonzero())

    assert count_denormals() == len(values)
    with configure_cpu(2):
        assert count_denormals() == 0
        with configure_cpu(1):
            assert count_denormals() == 0
        assert count_denormals() == 0
    assert count_denormals() == len(values)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_to_channels_last_changes_only_memory_layout(dtype):
    stacks = torch.arange(2 * 4 * 3 * 5).view(2, 4, 3, 5).to(dtype)
    converted = to_channels_last(stacks)
    assert torch.equal(converted, stacks)
    assert converted.stride() == (60, 1, 20, 4)
