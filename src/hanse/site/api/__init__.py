"""The routes that only a site has. Those that it shares with the hub are in hanse.api."""
