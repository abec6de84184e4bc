"""The one table of controls, which drives key dispatch, the hints and the help."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from qcade.viewer.playback.step_record import Event
from qcade.viewer.window.commands import Commands

Handler = Callable[[Commands], None]


class Binding(NamedTuple):
    label: str
    description: str
    handlers: Mapping[str, Handler] = {}
    """By key name. Empty for the mouse and the joystick, which `InputHandler` implements."""
    hint: tuple[str, str] | None = None
    repeats: bool = False
    event: Event | None = None


def _bind_keys(handler: Handler, *keys: str) -> dict[str, Handler]:
    return dict.fromkeys(keys, handler)


def _bind_event(key: str, event: Event, hint: str) -> Binding:
    handlers: dict[str, Handler] = {
        key: lambda commands: commands.jump_to_event(event, backward=False),
        f"shift+{key}": lambda commands: commands.jump_to_event(event, backward=True),
    }
    description = f"Next {event}; with Shift, the previous one"
    return Binding(key.upper(), description, handlers, (key.upper(), hint), event=event)


# The status bar shows as many hints as fit, in this order.
BINDINGS = (
    Binding("? or H", "Help", _bind_keys(Commands.toggle_help, "?", "/", "h", "f1"), ("?", "help")),
    Binding(
        "P or Space",
        "Pause or play",
        _bind_keys(lambda commands: commands.controller.toggle_pause(), "p", "space"),
        ("P", "pause"),
    ),
    Binding(
        ", and .",
        "Step back or forward one decision",
        _bind_keys(lambda commands: commands.controller.step_back(), ",", "left")
        | _bind_keys(lambda commands: commands.controller.step_forward(), ".", "right"),
        (", .", "step"),
        repeats=True,
    ),
    Binding(
        "[ and ]",
        "Slower or faster, from ⅛× to maximum speed",
        {
            "[": lambda commands: commands.controller.change_speed(-1),
            "]": lambda commands: commands.controller.change_speed(1),
        },
    ),
    Binding(
        "Backspace",
        "Rewind two seconds; or drag the timeline",
        {"backspace": Commands.rewind},
        repeats=True,
    ),
    _bind_event("i", Event.DECISIVE, "decisive"),
    _bind_event("u", Event.SURPRISE, "surprise"),
    _bind_event("x", Event.LIFE_LOST, "lost life"),
    Binding("Click a bar", "What if the agent took that action here?", hint=("Click", "what if")),
    Binding(
        "V",
        "Verify the bars by playing out every action",
        {"v": Commands.start_rollouts},
        ("V", "verify"),
    ),
    Binding(
        "Tab",
        "Take control, or hand it back",
        {"tab": Commands.toggle_human_control},
        ("Tab", "take over"),
    ),
    Binding("Arrows, Space, 0–9", "With control: joystick, fire, or an action by index"),
    Binding("B", "Relative or absolute bars", {"b": Commands.toggle_bar_scale}),
    Binding("D", "Return distributions", {"d": Commands.toggle_distributions}),
    Binding("S", "Saliency", {"s": Commands.toggle_saliency}, ("S", "saliency")),
    Binding("Right-click a bar", "Saliency for that action; again for the best"),
    Binding("L", "Layout: full, overlay, game", {"l": Commands.cycle_layout}, ("L", "layout")),
    Binding("N", "Next episode", {"n": lambda commands: commands.controller.start_next_episode()}),
    Binding("M", "Mute", {"m": Commands.toggle_mute}),
    Binding("C", "Save a screenshot", {"c": Commands.save_screenshot}),
    Binding("R", "Start or stop recording", {"r": Commands.toggle_recording}, ("R", "record")),
    Binding("F", "Full screen", _bind_keys(Commands.toggle_fullscreen, "f", "f11")),
    Binding(
        "Q or Esc", "Quit", {"q": Commands.close_window, "escape": Commands.close_help_or_window}
    ),
)
