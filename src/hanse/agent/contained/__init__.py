"""What the runtimes that run images share: the command, the sidecar and the agent's end of it."""
