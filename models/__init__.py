"""Trained agents, one model file per game."""
