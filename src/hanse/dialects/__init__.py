"""Translators from other systems' files and calls."""
