"""The frames per second in the metrics, on a simulated clock."""

import pytest

from qcade.agent.training.speed import SpeedMeter


def simulate_speeds(cycles):
    """One record per event. A cycle is (steps of 100 frames, updates), and each takes 1 s."""
    meter, speeds = SpeedMeter(0, 0, 0), []
    frames = seconds = update_count = 0
    for cycle_steps, cycle_updates in cycles:
        for is_update in [False] * cycle_steps + [True] * cycle_updates:
            frames += 100 * (not is_update)
            update_count += is_update
            seconds += 1
            meter.observe_updates(update_count)
            speeds.append(meter.measure_speed(frames, seconds))
    return speeds


@pytest.mark.parametrize(("step_count", "update_count"), [(5, 8), (32, 64), (2, 100)])
def test_speed_is_steady_across_long_update_bursts(step_count, update_count):
    speeds = simulate_speeds([(step_count, update_count)] * 20)
    expected = 100 * step_count / (step_count + update_count)
    assert min(speeds) == pytest.approx(expected, rel=0.02)
    assert max(speeds[len(speeds) // 2 :]) < 1.15 * expected


def test_speed_excludes_warmup_once_learning_starts():
    speeds = simulate_speeds([(500, 0), *[(1, 1)] * 12])
    assert speeds[499] == 100
    assert speeds[-1] == pytest.approx(50, rel=0.1)
