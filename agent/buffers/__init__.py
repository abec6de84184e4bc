"""Experience buffers, which store each frame once and serve batches."""
