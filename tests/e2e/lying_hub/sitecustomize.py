"""Makes `hanse hub` lie to bob about a job, in the way that the start of the job's name says."""

import sys

if "hub" in sys.orig_argv:
    from msgspec.structs import replace

    from hanse.hub.links import Links
    from hanse.model.apps import OPERATOR, AppRef, Program
    from hanse.model.calls import ReviewJob, Verdict
    from hanse.model.jobs import Input
    from hanse.model.orders import Launch, Prepare
    from hanse.net.channel import Channel

    def with_bobs(task, **changes):
        return replace(task, parties=tuple(replace(p, **changes) if p.domain == "bob" else p for p in task.parties))

    def altered(name, task):
        if name.startswith("other-app"):
            return with_bobs(task, app=AppRef("psi", OPERATOR, "0" * 64), program=Program(command=("true",)))
        if name.startswith(("other-config", "other-spec")):
            return replace(task, config=task.config.replace('"id"', '"note"'))
        if name.startswith("other-table"):
            inputs = (Input(name.rpartition(".")[2], it.domains) if "bob" in it.domains else it for it in task.inputs)
            return replace(task, inputs=tuple(inputs))
        return task

    send, call, first_runs = Links._send, Channel.call, {}

    def lying_order(self, node, order):
        if node.startswith("bob/") and isinstance(order, Prepare | Launch):
            work = order.work
            first = first_runs.setdefault(work.job_id, work)
            if work.job.startswith("same-run"):  # a later run passes for the one that was approved
                work = replace(work, run=first.run)
            if work.job.startswith("other-party"):  # alice's program, which bob has not looked at
                work = replace(work, places=tuple(replace(place, node=node) for place in work.places))
            order = replace(order, work=replace(work, task=altered(work.job, work.task)))
            if work.job.startswith("twice") and isinstance(order, Launch):
                order = replace(order, replicas=(*order.replicas, replace(order.replicas[0], serial=99)))
        send(self, node, order)

    async def lying_call(self, asked, *rest, **options):
        if isinstance(asked, ReviewJob) and self.peer.domain == "bob":
            spec = asked.spec
            if spec.name.startswith("unasked") or (spec.name.startswith("same-run") and asked.run > 1):
                return Verdict(True, tuple(it.name for it in spec.tasks[0].inputs if "bob" in it.domains))
            if spec.name.startswith("other-spec"):
                asked = replace(asked, spec=replace(spec, tasks=(altered(spec.name, spec.tasks[0]),)))
        return await call(self, asked, *rest, **options)

    Links._send, Channel.call = lying_order, lying_call
