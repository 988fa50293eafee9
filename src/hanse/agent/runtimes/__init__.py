"""The ways to run a replica."""
