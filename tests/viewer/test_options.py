import pytest

from qcade.common.errors import ConfigError
from qcade.viewer.options import View, parse_factor, parse_time, parse_view


@pytest.mark.parametrize(("user_input", "expected"), [
    (40, 40), (0.5, 0.5), ("40s", 40), (" 40 S ", 40), ("0:40", 40), ("1:05.5", 65.5),
    ("1:00:40", 3640), ("90:00", 5400), (1e-05, 1e-5),
])  # fmt: skip
def test_parse_time(user_input, expected):
    assert parse_time(user_input, "skip") == expected


@pytest.mark.parametrize("user_input", [-1, "1:5", "0:75", "1,5", "2m", "", float("nan"), "1e99"])
def test_parse_time_rejects_invalid_input(user_input):
    with pytest.raises(ConfigError, match="skip must be"):
        parse_time(user_input, "skip")


@pytest.mark.parametrize("user_input", [0.25, ".25", "0.25x", "1/4", "1/4 ×"])
def test_parse_factor(user_input):
    assert parse_factor(user_input, "speed", 0.1, 1) == 0.25


@pytest.mark.parametrize("panels", ["value,bars", " Value, bars,", ["value", "BARS", "value"]])
def test_parse_view_normalizes_names(panels):
    view = parse_view("Overlay", "absolute ", panels, "1.5", None, False)
    assert view == View("overlay", "absolute", ("value", "bars"), 1.5)
