"""Flyte's tasks and phases, as plain data. It needs no flytekit."""
