"""Action selection during training."""
