"""From SQL text to a tree of relations. Nothing here knows of parties."""
