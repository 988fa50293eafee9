"""Home folders: what lies where, the settings that servers remember, and `client.json`."""
