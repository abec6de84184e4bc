from dataclasses import FrozenInstanceError
from itertools import combinations

import numpy as np
import pytest
from msgspec.structs import replace
from toys import Catch, Cliff

from qcade.viewer.options import LAYOUTS, View
from qcade.viewer.playback.joystick import parse_joystick_position
from qcade.viewer.playback.scale import Scale
from qcade.viewer.rendering import theme
from qcade.viewer.rendering.axes import format_fixed, make_axis
from qcade.viewer.rendering.canvas import Canvas
from qcade.viewer.rendering.renderer import Renderer

SIZES = [(640, 360), (640, 630), (1280, 720), (1920, 1080), (1080, 1920), (480, 270), (160, 160)]
SCENES = ["3 actions", "pong", "18 actions", "250 rows", "vector", "pixels", "no frame", "run"]


@pytest.fixture
def texts(monkeypatch):
    """Each text that is drawn, and its pixel rectangle. A two-color label occurs once."""
    drawn, draw_text = {}, Canvas.draw_text

    def record_text(canvas, text, *arguments, **options):
        area = draw_text(canvas, text, *arguments, **options)
        # A font's line has blank space above and below its glyphs.
        rect = canvas.to_pixel_rect(area.inflate(-1, -0.3 * area.height))
        drawn[text, rect.topleft] = rect
        return area

    monkeypatch.setattr(Canvas, "draw_text", record_text)
    return drawn


def get_strings(texts):
    return {text for text, _ in texts}


@pytest.fixture(scope="module")
def scenes(get_agent, make_playback):
    run_agent = get_agent.__wrapped__("pong")
    curve = [(index * 1000, index, index / 20 - 21) for index in range(700)]
    run_agent.history = replace(run_agent.history, frames=700_000, seconds=600.0, curve=curve)
    agents = [
        get_agent("freeway"),
        get_agent("pong"),
        get_agent("seaquest", head="quantile"),
        get_agent("pacman", head="categorical"),
        get_agent("CartPole-v1"),
        get_agent(Catch),
        get_agent(Cliff),
        run_agent,
    ]
    scenes = {name: [make_playback(agent, 70)] for name, agent in zip(SCENES, agents, strict=True)}
    scenes["run"][0].training_status = "training"
    return scenes | {"several": scenes["pong"] + scenes["18 actions"] + scenes["run"]}


def render(playbacks, size=(1280, 720), **view_options):
    renderer = Renderer(playbacks, size)
    renderer.draw(View(**view_options))
    return renderer


def measure_bars(renderer, index=0):
    return [bar.filled_area.width * renderer.layout.scale for bar in renderer.bars[index].values()]


@pytest.mark.parametrize("options", [
    {"layout": "full"},
    {"layout": "overlay", "title": "A title " * 30},
    {"layout": "game", "saliency": True},
    {"bars": "absolute"},
    {"text_scale": 1.6},
], ids=lambda options: str(next(iter(options.values()))))  # fmt: skip
@pytest.mark.parametrize("scene", [*SCENES, "several"])
def test_layout_has_no_overlap_or_overflow(scene, options, scenes, texts):
    for size in SIZES:
        texts.clear()
        renderer = render(scenes[scene], size, **options)
        bounds = renderer.surface.get_rect()
        if min(size) > 160:  # At the minimum size, it only has to be drawn.
            assert [
                key for key, rect in texts.items() if rect and not bounds.contains(rect)
            ] == [], size
            pairs = combinations(texts.items(), 2)
            assert [
                (a, b) for (a, first), (b, second) in pairs if first.colliderect(second)
            ] == [], size
        for tile in renderer.layout.tiles:
            areas = [area.inflate(-0.1, -0.1) for area in (tile.screen, *tile.panels.values())]
            assert all(tile.area.contains(area) for area in areas), size
            assert not any(a.colliderect(b) for a, b in combinations(areas, 2)), size


def test_panels_are_dropped_as_space_shrinks(scenes, texts):
    def list_panels(size, **options):
        return list(render(scenes["18 actions"], size, **options).layout.tiles[0].panels)

    assert list_panels((1280, 720)) == ["heading", "bars", "meter", "value", "td", "input"]
    assert list_panels((1280, 720), panels=("value", "bars")) == ["heading", "value", "bars"]
    assert list_panels((1280, 720), text_scale=2.5) == ["heading", "bars"]
    assert list_panels((640, 360)) == ["heading", "bars", "meter"]
    texts.clear()
    assert list_panels((320, 180)) == []
    playback = scenes["18 actions"][0]
    action_name = playback.config.action_names[playback.record.action]
    assert get_strings(texts) == {f"{playback.record.score:g} · {action_name}"}


def test_text_scale_enlarges_text(scenes, texts):
    heights = []
    for text_scale in (1, 1.5):
        texts.clear()
        render(scenes["pong"], text_scale=text_scale)
        heights.append(next(rect.height for (text, _), rect in texts.items() if text == "Pong"))
    assert heights[1] == pytest.approx(1.5 * heights[0], abs=2)


def test_atari_pixels_are_sharp(scenes):
    pixels = render(scenes["pong"], (640, 630), layout="game").get_pixels()[..., 2::-1]
    assert np.array_equal(pixels, scenes["pong"][0].get_frame().repeat(3, 0).repeat(4, 1))


@pytest.mark.parametrize("layout", ["full", "overlay"])
def test_relative_bars_are_longer_for_better_actions(
    layout, make_constant_agent, make_playback, texts
):
    playback = make_playback(make_constant_agent("breakout", [2.0, 1.9999, 1.99, 1.0]), 1)
    renderer = render([playback], layout=layout)
    best, tied, close, bad = measure_bars(renderer)
    assert best - tied < 3 and 15 < best - close < 0.1 * best and bad < 0.02 * best
    assert {"2.000", "1.990", "1.000", "DECISIVE", "−0.5", "best"} <= get_strings(texts)
    # The geometry is what was drawn.
    bar = renderer.bars[0][2].filled_area
    pixel_row = renderer.get_pixels()[round((bar.top + 7) * renderer.layout.scale), :, 2::-1]
    start = round(bar.left * renderer.layout.scale)
    assert np.flatnonzero((pixel_row[start:] == theme.TRACK).all(-1))[0] == pytest.approx(
        close, abs=1
    )


def test_emphasis_is_stable_when_tied_actions_change_rank():
    compute_emphasis = Scale(max_gap=1).compute_emphasis
    for q_values, expected in (([1, 0.999, 0.99], [0, 0, 0]), ([1, 0.999, 0.2], [1, 1, 0])):
        assert compute_emphasis(np.array(q_values)).tolist() == expected
        assert compute_emphasis(np.array(q_values)[[1, 0, 2]]).tolist() == expected
    assert compute_emphasis(np.array([0.9, 1, 0.2])).tolist() == [0, 1, 0]


def test_joystick_pads_match_action_directions(scenes):
    names = scenes["18 actions"][0].config.action_names
    bars = render(scenes["18 actions"], layout="overlay").bars[0]
    cells = {name: bars[action].hit_area for action, name in enumerate(names)}
    assert cells["FIRE"].top > cells["DOWN"].bottom
    for name, cell in cells.items():
        right, down, fire = parse_joystick_position(name)
        offset = np.subtract(cell.center, cells["FIRE" if fire else "NOOP"].center)
        assert np.sign(offset.round(2)).tolist() == [right, down]


def test_absolute_bars_extend_from_zero(make_constant_agent, make_playback):
    playback = make_playback(make_constant_agent("breakout", [3.0, 1.0, -1.0, -2.0]), 1)
    renderer = render([playback], bars="absolute")
    three, one, minus_one, minus_two = (bar.filled_area for bar in renderer.bars[0].values())
    assert [three.left, minus_one.right, minus_two.right] == pytest.approx([one.left] * 3)
    assert (three.width, minus_two.width) == pytest.approx((3 * one.width, 2 * one.width))


@pytest.mark.parametrize("bars", ["relative", "absolute"])
def test_side_by_side_agents_share_scales(bars, make_constant_agent, make_playback):
    agents = [make_constant_agent("MountainCar-v0", q) for q in ([1, 0.99, 0.98], [1, 0.99, -4])]
    playbacks = [make_playback(agent, 4) for agent in agents]
    assert playbacks[0].scale_tracker.scale != playbacks[1].scale_tracker.scale
    renderer = render(playbacks, bars=bars)
    assert measure_bars(renderer, 0)[:2] == pytest.approx(measure_bars(renderer, 1)[:2])
    assert renderer.states[0].chart_range == renderer.states[1].chart_range


def test_scale_is_steady_after_calibration(scripted_agent, make_playback):
    playback, max_gaps = make_playback(scripted_agent), set()
    for _ in range(300):
        playback.step()
        max_gaps.add(playback.scale_tracker.scale.max_gap)
    assert max_gaps == {1}


@pytest.mark.parametrize(("low", "high"), [(0, 0), (-21, -21), (-0.3, 2.6), (0, 1e-8), (-4e6, 0)])
def test_make_axis_covers_range(low, high):
    axis = make_axis(low, high)
    assert axis.low <= low <= high <= axis.high and 2 <= len(axis.ticks) <= 6


@pytest.mark.parametrize(("value", "magnitude", "expected"), [
    (-1.23456, 2, "−1.235"), (12.3456, 20, "12.35"), (1234.5, 2000, "1234"),
    (0.01234, 0.05, "0.0123"), (1.234e-4, 1e-3, "1.23e−4"), (1.234e7, 2e7, "1.23e7"),
])  # fmt: skip
def test_format_fixed(value, magnitude, expected):
    assert format_fixed(value, magnitude) == expected


def test_labels_for_units_forced_fire_and_time(make_constant_agent, make_playback, texts):
    render([make_playback(make_constant_agent("breakout", [1, 0, 0, 0]), 66)])
    assert {"Forced serve: FIRE", "STATE VALUE", "0:05", "0:25"} <= get_strings(texts)
    assert any("expected discounted clipped reward" in text for text in get_strings(texts))


def test_what_if_shows_ghost_and_outcomes(scripted_agent, make_playback, texts):
    playback = make_playback(scripted_agent, 60)
    playback.seek(40)
    playback.start_what_if(1)
    renderer = render([playback])
    assert renderer.states[0].series.ghost[:, 0].tolist() == list(range(40, 61))
    while playback.run_background_step():
        pass
    renderer.draw(View())
    assert renderer.states[0].series.ghost[-1, 0] == 240
    assert {
        "Original action 0: return 0.006, final score 1",
        "What if action 1: return −0.244, final score 0.75",
    } <= get_strings(texts)


def test_rollout_estimates_are_drawn(make_constant_agent, make_playback, texts):
    playback = make_playback(make_constant_agent("MountainCar-v0", [-1.9] * 3, gamma=0.5), 3)
    playback.start_rollouts()
    while playback.run_background_step():
        pass
    render([playback])
    assert {"−1.900", "−1.997 ±0.000"} <= get_strings(texts)


def test_render_state_is_immutable(scenes):
    with pytest.raises(FrozenInstanceError):
        render(scenes["pong"]).states[0].name = ""


@pytest.mark.parametrize("layout", LAYOUTS)
def test_incremental_drawing_matches_full_redraw(layout, get_agent, make_playback):
    playback = make_playback(get_agent("pong"), 20)
    renderer = Renderer([playback], (960, 540))
    for options in ({}, {"saliency": True}, {"bars": "absolute"}):
        for _ in range(9):
            playback.advance()
            renderer.draw(View(layout, **options))
        expected = render([playback], (960, 540), layout=layout, **options).get_pixels()
        # The overlay's backdrop is from an earlier frame.
        difference = renderer.get_pixels()[..., :3] - expected[..., :3].astype(int)
        assert np.abs(difference).max() <= (3 if layout == "overlay" else 0)
