"""SCQL's `/intra/` routes in the broker's own terms. Each gives the fields of its answer besides the status."""
