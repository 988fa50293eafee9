"""The API of the broker of SCQL 1.0."""
