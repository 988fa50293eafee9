"""The SQL broker: projects, tables and column grants, and the queries that run under them."""
