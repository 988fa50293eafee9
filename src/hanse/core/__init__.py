"""The pure core: events in, state changes and orders out. No I/O, clock, randomness or threads."""
