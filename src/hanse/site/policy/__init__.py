"""What the domain's policy.toml allows at all. No approval overrides it."""
