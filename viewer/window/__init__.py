"""The interactive window."""

import qcade.viewer.rendering  # noqa: F401  # It imports pygame without its banner.
from qcade.viewer.window.window import Window

__all__ = ["Window"]
