"""What is on disk: a run's config, directory and metrics, and model files."""
