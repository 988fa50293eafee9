"""The domain's tables, and the sources that hold them."""
