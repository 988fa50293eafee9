"""The built-in SQL app: a planner that checks column grants, and the engine that each party runs."""
