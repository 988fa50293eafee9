"""The connections between the parties of a task."""
