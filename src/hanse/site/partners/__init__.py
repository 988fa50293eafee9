"""Other domains' sites: their pinned keys, the routes to them, and the questions that pass between sites."""
