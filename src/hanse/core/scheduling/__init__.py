"""Who runs next, and where. `scheduler` is the interface, and `cycle` the policy.

A task makes a *claim*, with one *need* for each party. Resolved against its domain's queues and flavors, a need is an
*ask*, and the asks in one domain are a *part*. `planning` finds a *berth* for each replica: room on a *host* and in the
*cells* of its queue's *account*. An admitted claim is a *holding*, whose berths the rest of hanse knows as seats.

Claims that wait stand in their queue's *line*, in *groups* that ask for the same. A group that cannot start *parks* at
a *gate* until a signal says that what stopped it has changed, so a decision costs what changed and not what waits.

A claim that preempts gets a *promise* of its *victims'* berths. One that smaller claims keep overtaking gets a
*reservation*.
"""
