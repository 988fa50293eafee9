"""How commands call the native API, and follow a job through it."""
