"""Batch jobs across organisations. Every module is private: use the command line or the HTTP APIs."""

__version__ = "0.1.0"
