"""The routes that a hub and a site both serve, and the bodies that they read."""
