"""The port at which the domain's people and partners reach its services."""
