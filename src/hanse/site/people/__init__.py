"""Who may call the site, and in which role."""
