"""Offers one node and runs replicas on it."""
