"""The web console: static pages that use the native API, and the sessions of the people who sign in to them."""
