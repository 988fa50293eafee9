"""From a tree of relations to steps: who computes what, and who may see it."""
