"""Carries TCP connections between the replicas of different domains, under mutual TLS."""
