"""Errors, validation, atomic files and signals. Nothing here imports torch."""
