"""Translates Volcano's lifecycle policies into rules."""

from dataclasses import dataclass

from hanse.dialects.fields import Fields, suggestion
from hanse.model.jobs import Action, Rule, Trigger
from hanse.model.resources import parse_duration

_ACTIONS = {
    "AbortJob": Action.FAIL,
    "TerminateJob": Action.FAIL,
    "CompleteJob": Action.SUCCEED,
    "RestartJob": Action.RESTART_TASK,
    "RestartTask": Action.RESTART_ROLE,
    "RestartPartition": Action.RESTART_ROLE,
    "RestartPod": Action.RESTART_REPLICA,
    "ResumeJob": None,
}
EVENTS = {
    "*": (Trigger.FAILED, Trigger.LOST, Trigger.EVICTED),
    "PodFailed": (Trigger.FAILED,),
    "PodEvicted": (Trigger.LOST, Trigger.EVICTED),
    "TaskCompleted": (Trigger.ROLE_SUCCEEDED,),
    "TaskFailed": (),
    "PodPending": (),
    "Unknown": (),
    "JobUpdated": (),
}


@dataclass(frozen=True)
class Policies:
    rules: tuple[Rule, ...]
    start_timeout: float | None


def read_policies(owner: Fields) -> Policies:
    rules: list[Rule] = []
    start_timeout = None
    seen: set[str | int] = set()
    for policy in owner.sections("policies"):
        events, code = _events(policy), policy.integer("exitCode", least=1, most=255)
        policy.require("action")
        word = policy.choice("action", _ACTIONS)
        action = _ACTIONS[word]
        with policy.about("timeout"):
            timeout = parse_duration("the time", policy.text("timeout")) if policy.has("timeout") else None
        if bool(events) == (code is not None):
            raise policy.error("", "needs either an event or an exitCode")
        causes: list[str | int] = [code] if code else [*events]
        for cause in causes:
            if cause in seen:
                raise policy.error("", f"an earlier policy already covers {cause}")
            seen.add(cause)
        if "*" in seen and sum(isinstance(cause, str) for cause in seen) > 1:
            raise policy.error("", 'a policy for "*" cannot stand beside one for another event')
        if action is None:
            policy.warn("action", "a job is resumed with `hanse resume`")
            continue
        if word == "RestartPartition":
            policy.note("action", "there are no partitions, so the whole task restarts")

        found = [Rule(Trigger.FAILED, action, (code,))] if code else []
        for event in events:
            found += [Rule(trigger, action) for trigger in EVENTS[event]]
            if event == "*" and action is Action.SUCCEED:
                found.append(Rule(Trigger.ROLE_SUCCEEDED, action))
            elif event == "PodPending" and action is Action.FAIL and timeout is not None:
                start_timeout = timeout
            elif event == "PodPending":
                policy.note("", "ignored: PodPending works only with a timeout, and AbortJob or TerminateJob")
            elif event == "TaskFailed" and action is not Action.FAIL:
                policy.note("", "ignored: a job fails when its retries are spent, whatever TaskFailed asks for")
            elif event in ("Unknown", "JobUpdated"):
                policy.note("", f"ignored: the event {event} never happens in hanse")
        if found and timeout:
            policy.warn("timeout", "the action is taken at once")
        rules += found
    return Policies(tuple(rules), start_timeout)


def _events(policy: Fields) -> list[str]:
    events = policy.texts("events")
    for n, event in enumerate(events):
        if event not in EVENTS:
            raise policy.error(f"events[{n}]", f'"{event[:60]}" is not known; {suggestion(event, EVENTS)}')
    return list(dict.fromkeys(filter(None, (*events, policy.choice("event", EVENTS)))))
