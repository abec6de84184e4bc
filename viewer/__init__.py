"""Shows an agent's decisions: one stream of step records, one renderer for window and video."""
