"""Importing from Stable-Baselines3 and CleanRL, and exporting to ONNX."""
