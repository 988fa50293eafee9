"""Whether seats fit, worked out by brute force and from scratch. It shares no code with the scheduler."""

from collections import Counter
from itertools import combinations_with_replacement
from math import inf

from hanse.core.scheduling.claims import Claim, Need
from hanse.model.nodes import Node
from hanse.model.queues import Flavor, Queue, QueueState

Held = list[tuple[Need, str, str]]  # for each seat: its need, node and flavor


class Oracle:
    def __init__(self, nodes: list[Node], queues: list[Queue], flavors: list[Flavor]) -> None:
        self.nodes = {node.id: node for node in nodes}
        self.queues = {(queue.domain, queue.name): queue for queue in queues}
        self.flavors = {(flavor.domain, flavor.name): flavor for flavor in flavors}

    def overfull(self, held: Held) -> bool:
        used = Counter()
        for need, node, _ in held:
            used.update({(node, resource): amount for resource, amount in need.resources.items()})
        return any(amount > self.nodes[node].capacity.get(resource, 0) for (node, resource), amount in used.items())

    def fits(self, claim: Claim, held: Held) -> bool:
        return all(
            self._fits([need for need in claim.needs if need.domain == domain and need.minimum], held)
            for domain in {need.domain for need in claim.needs}
        )

    def _fits(self, needs: list[Need], held: Held) -> bool:
        if not needs:
            return True
        need = needs[0]
        queue = self.queues[need.domain, need.queue]
        if any(above.state is QueueState.HELD for above in self._upwards(queue)):
            return False
        for flavor in [quota.flavor for quota in queue.quotas] or [""]:
            if not self.has_quota(need, flavor, need.minimum, held):
                continue
            for nodes in combinations_with_replacement(self.nodes_for(need, flavor), need.minimum):
                more = held + [(need, node, flavor) for node in nodes]
                if not self.overfull(more) and self._fits(needs[1:], more):
                    return True
        return False

    def nodes_for(self, need: Need, flavor: str) -> list[str]:
        wanted = {test.key: test.values[0] for group in need.placement.selector for test in group}
        of_flavor = self.flavors[need.domain, flavor].labels if flavor else {}
        return [
            node.id
            for node in self.nodes.values()
            if node.domain == need.domain and wanted.items() <= node.labels.items() >= of_flavor.items()
        ]

    def has_quota(self, need: Need, flavor: str, seats: int, held: Held) -> bool:
        queue = self.queues[need.domain, need.queue]
        for resource, amount in need.resources.items():
            own = Counter()
            for other, _, other_flavor in held:
                if other.domain == need.domain and other_flavor == flavor:
                    own[other.queue] += other.resources.get(resource, 0)
            room = (self._pooled_room if queue.pooled else self._plain_room)(queue, (flavor, resource), own)
            if amount and amount * seats > room:
                return False
        return True

    def _upwards(self, queue: Queue) -> list[Queue]:
        return [queue, *self._upwards(self.queues[queue.domain, queue.parent])] if queue.parent else [queue]

    def _children(self, queue: Queue) -> list[Queue]:
        return [q for q in self.queues.values() if (q.domain, q.parent) == (queue.domain, queue.name)]

    @staticmethod
    def _figure(queue: Queue, field: str, key: tuple[str, str], default):
        return next((getattr(q, field).get(key[1], default) for q in queue.quotas if q.flavor == key[0]), default)

    def _plain_room(self, queue: Queue, key, own: Counter) -> float:
        def used(of: Queue) -> int:
            return own[of.name] + sum(map(used, self._children(of)))

        return min(self._figure(above, "limit", key, inf) - used(above) for above in self._upwards(queue))

    def _pooled_room(self, queue: Queue, key, own: Counter) -> float:
        """In Kueue's terms: a node keeps its local quota to itself, and stores the rest in its parent."""

        def subtree(of: Queue) -> int:
            return self._figure(of, "guaranteed", key, 0) + sum(subtree(c) - local(c) for c in self._children(of))

        def local(of: Queue) -> int:
            return max(0, subtree(of) - self._figure(of, "lendable", key, inf))

        def usage(of: Queue) -> int:
            return own[of.name] + sum(max(0, usage(child) - local(child)) for child in self._children(of))

        def available(of: Queue) -> float:
            if not of.parent:
                return subtree(of) - usage(of)
            borrowing = self._figure(of, "limit", key, inf) - self._figure(of, "guaranteed", key, 0)
            allowed = subtree(of) - local(of) - max(0, usage(of) - local(of)) + borrowing
            return max(0, local(of) - usage(of)) + max(0, min(allowed, available(self._upwards(of)[1])))

        return available(queue)
