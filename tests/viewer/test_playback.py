import numpy as np
import pytest
from toys import Catch, Cliff, Counting

from qcade.viewer.playback import playback as playback_module
from qcade.viewer.playback.controller import PlaybackController
from qcade.viewer.playback.flicker import merge_frames
from qcade.viewer.playback.returns import compute_realised_returns
from qcade.viewer.playback.saliency import compute_saliency
from qcade.viewer.playback.step_record import ActionSource, Event


def force_actions(playback, actions):
    results = []
    for action in actions:
        playback.override_action(int(action), ActionSource.WHAT_IF)
        playback.step()
        record = playback.record
        frames = [frame.data for frame in record.frames]
        results.append(
            (frames, record.observation.tobytes(), record.q_values.tobytes(), record.score)
        )
    return results


@pytest.mark.parametrize("game", ["pong", "breakout", "qbert", "CartPole-v1", Catch, Cliff])
def test_rewind_reproduces_steps(game, get_agent, make_playback):
    config = get_agent(game).env_config
    assert config.sticky == (0.25 if config.kind == "atari" else 0)
    actions = np.random.default_rng(0).integers(len(config.action_names), size=100)
    playback = make_playback(get_agent(game), seed=3)
    expected = force_actions(playback, actions)
    for start in (80, 37, 0):
        playback.seek(start)
        diverged = force_actions(playback, (actions[start:] + 1) % 2)
        playback.seek(start)
        assert force_actions(playback, actions[start:]) == expected[start:]
    assert diverged != expected


def test_observations_match_make_env(get_agent, make_playback):
    agent = get_agent("pacman")
    env, playback = agent.make_env(), make_playback(agent, seed=5)
    observation, _ = env.reset(seed=5)
    for _ in range(60):
        playback.get_frame(deflicker=True)
        assert np.array_equal(playback.record.observation, observation)
        assert np.array_equal(playback.record.q_values, agent.q_values(observation))
        observation, *_ = env.step(playback.record.action)
        playback.step()


def test_advance_shows_every_frame_and_changes_step_on_the_observed_one(get_agent, make_playback):
    playback = make_playback(get_agent("pong"), 30)
    for _ in range(10):
        step, frames, steps = playback.record.step, [], []
        for _ in range(4):
            playback.advance()
            frames.append(playback.get_frame())
            steps.append(playback.record.step)
        assert steps == [step, step, step, step + 1]
        assert np.array_equal(frames, [frame.decompress() for frame in playback.record.frames])


@pytest.mark.parametrize(("game", "speed", "expected_step"), [
    ("pong", 1, 30), ("pong", 1 / 8, 3), ("pong", 4, 120), ("MountainCar-v0", 1, 60),
])  # fmt: skip
def test_advance_speed(game, speed, expected_step, get_agent, make_playback):
    playback = make_playback(get_agent(game))
    for _ in range(120):
        playback.advance(speed)
    assert playback.record.step == expected_step


def test_history_is_bounded_in_steps_and_bytes(get_agent, make_playback, monkeypatch):
    playback = make_playback(get_agent("pong"), 50, history_steps=20)
    assert [record.step for record in playback.history] == list(range(31, 51))
    max_bytes = 5 * playback.record.frame_bytes
    monkeypatch.setattr(playback_module, "_MAX_FRAME_BYTES", max_bytes)
    playback = make_playback(get_agent("pong"), 50)
    assert sum(record.frame_bytes for record in playback.history) <= max_bytes
    assert playback.record.step == 50


@pytest.mark.parametrize("is_transformed", [True, False])
def test_td_steps_and_returns_follow_objective(is_transformed, make_constant_agent, make_playback):
    settings = {"gamma": 0.5, "clip_rewards": is_transformed, "life_ends_return": is_transformed}
    records = list(make_playback(make_constant_agent(Counting, [1, 4, 2], **settings), 200).history)
    realised, unknown_weights = compute_realised_returns(records)
    endings = set()
    for index, record in enumerate(records):
        if record.step == 0:
            assert record.td is None
            continue
        reward = np.clip(record.reward, -1, 1) if is_transformed else record.reward
        discount = 0 if record.terminated or (record.life_lost and is_transformed) else 0.5
        assert record.td.error == 4 - (reward + discount * 4)
        assert realised[index - 1] == reward + discount * realised[index]
        if record.ended:
            expected = (4, 1) if record.truncated else (0, 0)
            assert (realised[index], unknown_weights[index]) == expected
        endings.add((record.terminated, record.truncated, record.life_lost))
    assert endings >= {(True, False, False), (False, True, False), (False, False, True)}


def test_realised_return_of_exact_agent_matches_at_live_edge(make_constant_agent, make_playback):
    # Every step of MountainCar has a reward of −1, so the true value is −1 / (1 − γ).
    agent = make_constant_agent("MountainCar-v0", [-10, -10, -10], gamma=0.9)
    realised, unknown_weights = compute_realised_returns(make_playback(agent, 50).history)
    assert realised == pytest.approx(-10)
    assert unknown_weights == pytest.approx(0.9 ** np.arange(50, -1, -1))


def test_human_stats_mean_gap_is_bounded(make_constant_agent, make_playback):
    playback = make_playback(make_constant_agent("breakout", [1.0, 0.0, 0.75, 0.5]))
    for action in (0, 2, 0, 3):
        playback.human_policy = lambda is_executing, action=action: action
        playback.step()
    playback.release_control()
    playback.step()
    assert playback.record.human_stats == (4, 2, 0.75)
    assert [record.action for record in playback.history] == [0, 2, 0, 3, 0, 0]
    playback.human_policy = lambda is_executing: 3
    playback.fast_forward(101)
    assert playback.record.human_stats.mean_gap == (0.75 + 96 * 0.5) / 100


def test_playback_forces_fire_after_stall(make_constant_agent, make_playback):
    playback = make_playback(make_constant_agent("breakout", [1, 0, 0, 0]), 200)
    forced = [item for item in playback.history if item.action_source == ActionSource.AUTO_FIRE]
    assert {record.action for record in forced} == {1} and playback.record.lives < 5


def test_events_are_detected_once_each(scripted_agent, make_playback):
    playback = make_playback(scripted_agent, 240)
    assert {record.step: record.events for record in playback.history if record.events} == {
        40: (Event.DECISIVE,),
        90: (Event.SURPRISE,),
        140: (Event.LIFE_LOST,),
        200: (Event.DECISIVE,),
        240: (Event.LIFE_LOST,),
    }


def test_event_search_stops_at_episode_end(scripted_agent, make_playback):
    controller = PlaybackController([playback := make_playback(scripted_agent, 100)])
    controller.jump_to_next_event(Event.SURPRISE)
    while controller.target_event:
        controller.advance()
    assert playback.record.ended and controller.paused


@pytest.mark.parametrize(("background", "sprite"), [(0, 200), (220, 20)])
def test_merge_frames_keeps_alternating_sprites(background, sprite):
    frames = np.full((4, 40, 40, 3), background, np.uint8)
    for index in range(4):
        frames[index, 3, 10 * index + 1] = sprite
    assert (merge_frames(list(frames))[3, 1::10] == sprite).all()


def test_deflicker_shows_all_pacman_ghosts(get_agent, make_playback):
    playback = make_playback(get_agent("pacman"), 160)

    def find_ghost_pixels(frame):
        return (frame[30:190, 12:148] == (252, 144, 200)).all(-1)

    masks = [find_ghost_pixels(frame.decompress()) for frame in playback.record.frames]
    merged = find_ghost_pixels(playback.get_frame(deflicker=True))
    assert all(merged[mask].mean() > 0.9 for mask in masks)
    assert merged.sum() > 1.5 * masks[-1].sum()


def test_saliency_is_local_and_depends_on_action(get_agent):
    agent = get_agent("pong")
    observation = np.zeros(agent.env_config.observation_shape, np.uint8)
    observation[:, 10:12, 30:32] = 255
    first, second = (compute_saliency(agent, observation, action) for action in (0, 1))
    assert first[7:15, 27:35].max() == 1 and first[24:].max() == 0
    assert not np.allclose(first, second)
