"""Environments: names, configs, emulators, and the pool that steps them. No torch is imported."""
