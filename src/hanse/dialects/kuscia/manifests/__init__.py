"""Kuscia's manifests: a module for each that has a translator of its own, and `kinds` for all of them."""
