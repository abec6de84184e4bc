import pytest

from qcade.common.errors import ConfigError
from qcade.common.quantities import format_count, format_score, parse_count


@pytest.mark.parametrize(
    "user_input",
    ["2000000", "2_000_000", "2,000,000", "2 000 000", "2e6", "2M", " 2 m", "2000k", 2e6],
)
def test_parse_count_spellings(user_input):
    assert parse_count(user_input, "frames") == 2_000_000


@pytest.mark.parametrize(
    "user_input", ["", "-5", "0", "1.5", "2,5M", "2.000", "nan", "1e99", "2MB", True]
)
def test_parse_count_rejects_invalid_input(user_input):
    with pytest.raises(ConfigError, match="frames"):
        parse_count(user_input, "frames", minimum=1)


def test_format_count_rounding():
    assert [format_count(n) for n in (999, 1_500, 999_900)] == ["999", "1.5k", "1M"]


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (13 / 30, "0.433"),
        (-0.05, "-0.0500"),
        (2e-7, "2.00e-07"),
        (-0.0, "0.0"),
        (9.996, "10.0"),
        (-20.84, "-20.8"),
        (12345.67, "12,345.7"),
    ],
)
def test_format_score(score, expected):
    assert format_score(score) == expected
