"""Which replica sits in which seat, and when it is launched or stopped."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from hanse.core.state import Replica, Stage
from hanse.core.world import TaskOf, World
from hanse.model.nodes import Seat
from hanse.model.orders import Launch, Order, Prepare, Publish, Start, Stop
from hanse.model.reasons import Reason


def free_indexes(task: TaskOf, party: int) -> Iterator[int]:
    tally = task.state.tallies[party]
    taken = {replica.index for replica in task.replicas(party) if replica.seated and replica.exit is None}
    for index in range(task.spec.parties[party].indexes):
        if index not in tally.succeeded and index not in taken and index not in tally.given_up:
            yield index


def fill(world: World, task: TaskOf, seats: Iterable[Seat]) -> None:
    """Puts the next indexes into new seats, and gives back those that there is no work for."""
    attempt = task.attempt
    free = [free_indexes(task, party) for party in range(len(task.spec.parties))]
    vacated = {r.seat.number: r.serial for r in attempt.replicas.values() if not r.seated}
    spare = []
    for seat in seats:
        index = next(free[seat.party], None)
        if index is None:
            spare.append(seat.number)
            continue
        attempt.replicas.pop(vacated.get(seat.number, -1), None)
        _add(task, index, seat)
        for nodes in (attempt.nodes, task.job.state.nodes):
            if seat.node not in nodes:
                nodes.append(seat.node)
    if spare:
        world.scheduler.resize(task.claim_id, task.maxima())
        world.scheduler.release(task.claim_id, tuple(spare))


def _add(task: TaskOf, index: int, seat: Seat) -> Replica:
    attempt = task.attempt
    attempt.serials += 1
    replica = attempt.replicas[attempt.serials] = Replica(attempt.serials, index, seat)
    return replica


def start_again(task: TaskOf, ended: Replica, not_before: float = 0, after: Reason | None = None) -> None:
    """The same index, in the same seat, with the same ports."""
    del task.attempt.replicas[ended.serial]
    replica = _add(task, ended.index, ended.seat)
    replica.ports, replica.not_before, replica.after = ended.ports, not_before, after


def pass_on(world: World, task: TaskOf, ended: Replica) -> None:
    """Gives an ended replica's seat to the party's next index, or back to the scheduler."""
    index = next(free_indexes(task, ended.seat.party), None)
    if index is None or (ended.seat.extra and world.nodes[ended.seat.node].drained):
        unseat(world, task, ended)
    else:
        del task.attempt.replicas[ended.serial]
        _add(task, index, ended.seat)
        world.scheduler.resize(task.claim_id, task.maxima())


def unseat(world: World, task: TaskOf, replica: Replica) -> None:
    replica.seated = False
    if not replica.launched:
        del task.attempt.replicas[replica.serial]
    world.scheduler.resize(task.claim_id, task.maxima())
    world.scheduler.release(task.claim_id, (replica.seat.number,))


def role_is_ready(task: TaskOf, role: str) -> bool:
    for party, spec in enumerate(task.spec.parties):
        if spec.role == role:
            ready = sum(replica.live and replica.ready and not replica.recalled for replica in task.replicas(party))
            if ready + len(task.state.tallies[party].succeeded) < min(max(spec.least, 1), spec.indexes):
                return False
    return True


def awaited_roles(task: TaskOf, party: int) -> list[str]:
    spec = task.spec.parties[party]
    missing = [role for role in spec.after_roles if not role_is_ready(task, role)]
    return [] if spec.after_any and len(missing) < len(spec.after_roles) else missing


def launch_due(world: World, task: TaskOf) -> None:
    replicas = task.attempt.replicas.values()
    due = [replica for replica in replicas if not replica.launched and replica.not_before <= world.now]
    if not due:
        return
    # A role that restarts as one waits until all of its old replicas have gone.
    held = {replica.seat.party for replica in replicas if replica.live and replica.recalled == "restart"}
    held.update(party for party in {replica.seat.party for replica in due} if awaited_roles(task, party))
    due = [replica for replica in due if replica.seat.party not in held]
    for replica in due:
        replica.launched = True
    for node, here in _by_node(due).items():
        world.order(node, _launch(world, task, here))


def stop(world: World, task: TaskOf, replicas: Iterable[Replica]) -> None:
    for node, here in _by_node(replicas).items():
        world.order(node, _stop(task, here))


def outstanding(world: World, task: TaskOf, node: str) -> Iterator[Order]:
    """All that a node may not have heard about this attempt."""
    attempt = task.attempt
    if node in attempt.awaited:
        yield Prepare(task.work(world)) if attempt.stage is Stage.PREPARING else Publish(task.attempt_id)
    live = [replica for replica in attempt.replicas.values() if replica.live and replica.seat.node == node]
    if leaving := [replica for replica in live if replica.recalled or attempt.stopping]:
        yield _stop(task, leaving)
    if not attempt.stopping and (due := [r for r in live if r.started_at is None and not r.recalled]):
        yield _launch(world, task, due)


def _launch(world: World, task: TaskOf, replicas: list[Replica]) -> Launch:
    return Launch(task.work(world), tuple(Start(r.serial, r.seat.party, r.index, r.seat.devices) for r in replicas))


def _stop(task: TaskOf, replicas: list[Replica]) -> Stop:
    return Stop(task.attempt_id, tuple(replica.serial for replica in replicas), task.spec.grace)


def _by_node(replicas: Iterable[Replica]) -> dict[str, list[Replica]]:
    nodes = defaultdict(list)
    for replica in replicas:
        nodes[replica.seat.node].append(replica)
    return nodes
