"""Learning and playing. Nothing here imports pygame or av."""
