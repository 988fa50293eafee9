import pytest

from hanse.model.errors import HanseError
from hanse.model.nodes import Node
from hanse.model.settings import Policy
from hanse.site.agents.authority import SiteAuthority
from hanse.site.agents.withheld import Withheld
from hanse.site.audit.log import Audit
from hanse.site.policy.file import PolicyFile
from hanse.store.site import SiteStore


def test_an_image_is_mapped_by_its_tag_or_else_by_its_name(tmp_path):
    policy = PolicyFile(
        tmp_path, Policy(images={"lab/torch": "/envs/any", "lab/torch:2": "/envs/two"}), Audit(tmp_path)
    )
    authority = SiteAuthority(policy, None, None, None, None, Withheld(SiteStore(None)), None, (), None)
    found = [authority.environment(image) for image in ("lab/torch:2", "lab/torch:3", "lab/torch@sha256:0", "torch")]
    assert [path and path.name for path in found] == ["two", "any", "any", None]


def test_the_hub_can_neither_move_a_node_of_the_sites_own_nor_make_one_up(tmp_path):
    policy, nodes = PolicyFile(tmp_path, Policy(), Audit(tmp_path)), [Node("bob", "own", {}, host="here")]
    authority = SiteAuthority(policy, None, None, None, None, Withheld(SiteStore(None)), None, nodes, "joined".__eq__)
    assert [authority.host_of(node, "told") for node in ("bob/own", "bob/joined")] == ["here", "told"]
    with pytest.raises(HanseError, match="has not joined this site"):
        authority.host_of("bob/unheard", "told")
