"""The pure core: events in, state changes and orders out. No I/O, clock, randomness or threads.

Begin at `machine`, which takes the `events` and changes the records of `state`. From the outside in:

- a job: `commands` (what people ask), `jobs` (its graph of tasks), `rollout` (a service's revisions), `clock`
- an attempt: `attempts` (its stages), `seating` (its replicas), `reports` (what agents say), `setbacks` (its rules)
- what users read, all derived: `waits`, `views`, `why`, `service_views`

`scheduling` finds room. `peering` has the steps of a job that spans hubs.
"""
