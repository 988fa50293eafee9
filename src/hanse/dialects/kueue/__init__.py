"""Kueue: flavors, queues, cohorts and priority classes."""
