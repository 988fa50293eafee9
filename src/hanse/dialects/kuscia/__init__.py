"""Kuscia's manifests, API and app contract."""
