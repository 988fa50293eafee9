"""The HTTP edge that the hub and the sites share."""
