"""What the hub takes as a domain's root."""

import contextlib

import pytest

from hanse.hub.domains import ROOT_CHARS, Domains
from hanse.model.errors import HanseError
from hanse.net.keys import Root, hash_token
from hanse.store.hub import HubStore


def test_a_root_that_partners_or_peers_would_refuse_does_not_spend_the_token(tmp_path):
    root = Root.open(tmp_path, "alice").certificate
    with contextlib.closing(HubStore(None)) as store:
        domains = Domains(store)
        domains.admit("alice", hash_token("token"), None)
        for spoilt in (root + root, root + "\n" * ROOT_CHARS):
            with pytest.raises(HanseError, match="one certificate"):
                domains.enrol("alice", "token", spoilt)
        domains.enrol("alice", "token", root)
        assert domains.state("alice") == "Joined"
