"""Draws render states onto a surface, for both the window and video."""

from qcade.viewer.environ import set_default_environ

# On import, pygame prints a banner to standard output, where results go.
with set_default_environ(PYGAME_HIDE_SUPPORT_PROMPT="1"):
    import pygame  # noqa: F401
