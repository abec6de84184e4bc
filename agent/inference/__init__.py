"""A trained agent: its file, its decisions and its score."""
