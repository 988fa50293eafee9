"""A home folder in one file, and back."""
