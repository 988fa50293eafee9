"""Jobs that span hubs. The initiator's hub leads; every other keeps a copy, and owns its approvals and seats.

The machine calls `spanning`, which picks the side. The leader's is `leading`, `gathering` and `parting`; a copy's is
`following` and `allotting`. The two exchange `letters`.
"""
