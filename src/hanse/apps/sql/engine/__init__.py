"""Runs the steps of a plan, as one party."""
