"""Durable state, in SQL, with its migrations."""
