"""A domain's own server."""
