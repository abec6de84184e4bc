"""Device selection, transfers and CUDA graphs."""
