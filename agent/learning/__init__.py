"""The TD rules and the one update that applies them."""
