"""Numeric types whose ranges msgspec validates when it decodes a file."""

from typing import Annotated

from msgspec import Meta

NonNegativeInt = Annotated[int, Meta(ge=0)]
PositiveInt = Annotated[int, Meta(ge=1)]
NonNegativeFloat = Annotated[float, Meta(ge=0)]
PositiveFloat = Annotated[float, Meta(gt=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
StackSize = Annotated[int, Meta(ge=1, le=16)]
