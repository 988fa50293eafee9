import pytest

from hanse.apps.failures import Failure
from hanse.apps.psi.agreement import choose
from hanse.apps.psi.plan import Engine, Plan, Protocol

BOTH, ONE = {"alice": "1", "bob": "1"}, {"alice": "1", "bob": ""}
OWN = "ran ECDH on Curve25519 with the built-in engine"


@pytest.mark.parametrize(
    ("settings", "releases", "said"),
    [
        ({}, BOTH, "ran RR22 with the spu engine"),
        ({}, ONE, OWN),
        ({}, {"alice": "1", "bob": "2"}, OWN),
        ({}, BOTH | {"carol": "1"}, OWN),
        ({"engine": Engine.BUILT_IN}, BOTH, OWN),
        ({"protocol": Protocol.CURVE25519}, BOTH, OWN),
        ({"protocol": Protocol.FOURQ}, BOTH, "ran ECDH on FourQ with the spu engine"),
        ({"protocol": Protocol.FOURQ}, ONE, f"{OWN} instead of ECDH on FourQ: spu is not installed at bob"),
        (
            {"protocol": Protocol.RR22, "size_only": True},
            BOTH,
            f"{OWN} instead of RR22: spu cannot count without showing the keys in common",
        ),
    ],
)
def test_which_engine_runs(settings, releases, said):
    assert str(choose(Plan(1, (), "out", **settings), releases)) == said


def test_an_engine_that_is_demanded_is_never_replaced():
    with pytest.raises(Failure, match="spu is not installed at bob") as refusal:
        choose(Plan(1, (), "out", engine=Engine.SPU), ONE)
    assert "hanse engine install spu" in refusal.value.next
