"""Step records, rewindable environments, history and saliency. It does not import pygame."""
