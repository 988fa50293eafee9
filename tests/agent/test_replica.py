"""From a runtime's states to reports."""

from hanse.agent.folders import Folders
from hanse.agent.replica import Replica
from hanse.agent.runtimes.runtime import State
from hanse.model.reasons import Code, Reason
from tests.agent.rig import Policy


def test_what_a_probe_printed_stays_at_a_site_that_keeps_its_apps_words(tmp_path):
    policy, reports = Policy(), []
    policy.shares_app_text = False
    replica = Replica("j-0-1", 0, "alice", Folders(tmp_path), policy, reports.append, lambda *_: None)
    failure = Reason(Code.UNHEALTHY, 'container "main" failed its liveness probe: no score for Ada')
    replica.changed(State(replica.key, ended_at=1, status=137, failure=failure))
    assert reports[-1].reason.message == 'container "main" failed its liveness probe'
    assert "Ada" in policy.withheld[replica.key].message
