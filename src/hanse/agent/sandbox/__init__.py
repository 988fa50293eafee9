"""Confines process replicas: bubblewrap for files, processes and network, and cgroups for cpu and memory."""
