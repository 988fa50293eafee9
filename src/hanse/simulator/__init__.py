"""Runs the real core on a described cluster and workload, in virtual time."""
