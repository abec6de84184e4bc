"""What to learn with: the settings of the algorithm, and the named sets of them."""
