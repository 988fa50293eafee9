"""Who agrees to each run of a job: a person, the policy or a grant."""
