"""Detection of a display on which a window is visible."""

import subprocess
import sys

# With no display, SDL falls back to one of these drivers and opens windows without an error.
_HEADLESS_DRIVERS = ("offscreen", "dummy", "evdev")
_PROBE_SCRIPT = "import pygame; pygame.display.init(); print(pygame.display.get_driver())"


def has_display() -> bool:
    """Queries SDL in a subprocess, which leaves this process's SDL state unchanged."""
    try:
        probe = subprocess.run(
            [sys.executable, "-P", "-c", _PROBE_SCRIPT],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=30,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return not probe.stdout.strip().endswith(_HEADLESS_DRIVERS)
