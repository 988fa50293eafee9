"""The container runtime: each replica is a container of Podman or Docker on this machine."""
