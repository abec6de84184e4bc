"""Colors. Blue against amber, lightness and shape carry meaning; red against green never does."""

Color = tuple[int, int, int]

BLACK = (0, 0, 0)
BACKGROUND = (14, 15, 21)
CARD = (26, 28, 38)
TRACK = (40, 43, 57)
GRID = (62, 66, 85)
TEXT = (236, 238, 244)
MUTED = (152, 158, 180)
BLUE = (96, 156, 250)
BAR = (104, 140, 204)
PALE = (196, 204, 218)
AMBER = (255, 194, 64)
ALERT = (255, 122, 150)


def mix_colors(start: Color, end: Color, fraction: float) -> Color:
    """`fraction` is quantized, which bounds the number of cached glyphs."""
    weight = round(fraction * 8) / 8
    red, green, blue = (round(a + (b - a) * weight) for a, b in zip(start, end, strict=True))
    return red, green, blue
