"""The Kubernetes runtime: each replica is a pod in one namespace."""
