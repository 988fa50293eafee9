"""Running hubs, sites and agents: one in the foreground, or several under `hanse up`."""
