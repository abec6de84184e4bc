"""The training loop, its construction, callbacks and checkpoints."""
