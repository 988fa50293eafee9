"""What an initiator's priority is worth in a partner's queue."""

import pytest

from hanse.core.events import Reviewed
from hanse.core.world import TaskOf
from hanse.model.calls import Verdict
from hanse.model.views import Approval
from tests.core.test_lifecycle import Story, task


@pytest.mark.parametrize(("allowed", "joint"), [(0, (0, True)), (5, (5, False)), (100, (9, False)), (-1, (-1, True))])
def test_it_counts_only_as_far_as_the_partners_site_allows(allowed, joint):
    story = Story(task("joint", "alice", "bob"), task("own"), bob=Approval.UNDELIVERED, priority=9, preemptible=False)
    story.tell(Reviewed("id", 1, "bob", Verdict(True, highest_priority=allowed)))
    claims = [TaskOf(story.job, index).claim(0) for index in (0, 1)]
    assert [(claim.priority, claim.preemptible) for claim in claims] == [joint, (9, False)]
