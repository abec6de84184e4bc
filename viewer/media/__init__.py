"""Output files: video, GIF, HTML page and trace. It does not import pygame."""
