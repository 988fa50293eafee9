"""The parties' first exchange: that they have the same plan, which engine runs, and the run's secret salt."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace
from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox

from hanse.apps.engines.installation import find_spu
from hanse.apps.failures import Failure, broken_protocol
from hanse.apps.links.mesh import Mesh, Message
from hanse.apps.psi.plan import Engine, Plan, Protocol, Side
from hanse.apps.psi.setup import PsiSetup

_SALT_BYTES = 16
_NAMES = {
    Protocol.RR22: "RR22",
    Protocol.KKRT: "KKRT",
    Protocol.FOURQ: "ECDH on FourQ",
    Protocol.SM2: "ECDH on SM2",
    Protocol.CURVE25519: "ECDH on Curve25519",
    Protocol.SECP256K1: "ECDH on secp256k1",
}
_INSTALL = "`hanse engine install spu`"


class Hello(Message, frozen=True):
    plan: str  # a digest
    spu: str  # the version that it has, or empty
    public_key: bytes


class Salt(Message, frozen=True):
    sealed: bytes


@dataclass(frozen=True)
class Choice:
    engine: Engine
    protocol: Protocol
    instead: str = ""  # why what was asked for did not run

    def __str__(self) -> str:
        return f"ran {_NAMES[self.protocol]} with the {self.engine} engine{self.instead}"


def agree(setup: PsiSetup, mesh: Mesh) -> tuple[Choice, bytes]:
    """The salt goes into every digest of a key, so that whoever overhears a digest cannot test a guess against it."""
    secret, spu = PrivateKey.generate(), find_spu(setup.engines)
    mine = Hello(_fingerprint(setup), spu.release if spu else "", bytes(secret.public_key))
    others = [party for party in setup.parties if party != setup.me]
    for other in others:
        mesh.tell(other, mine)
    hellos = {party: mine if party == setup.me else mesh.hear(party, Hello) for party in setup.parties}
    if differing := [other for other in others if hellos[other].plan != mine.plan]:
        raise Failure(f"{differing[0]} was started with other PSI settings than {setup.me}")
    choice = choose(setup.plan, {party: hello.spu for party, hello in hellos.items()})
    if setup.me != setup.leader:
        try:
            return choice, SealedBox(secret).decrypt(mesh.hear(setup.leader, Salt).sealed)
        except CryptoError:
            raise broken_protocol(setup.leader, "a salt that does not open") from None
    salt = os.urandom(_SALT_BYTES)
    for other in others:
        try:
            mesh.tell(other, Salt(SealedBox(PublicKey(hellos[other].public_key)).encrypt(salt)))
        except CryptoError:
            raise broken_protocol(other, "an invalid public key") from None
    return choice, salt


def choose(plan: Plan, spu_releases: Mapping[str, str]) -> Choice:
    """Every party comes to the same answer."""
    built_in = Choice(Engine.BUILT_IN, Protocol.CURVE25519)
    # On its own curve, the built-in engine is the faster one.
    if plan.engine == Engine.BUILT_IN or (plan.engine is None and plan.protocol == built_in.protocol):
        return built_in
    advice = ""
    if plan.size_only:
        obstacle = "spu cannot count without showing the keys in common"
    elif len(spu_releases) > 2:
        obstacle = "spu joins only two parties"
    elif lacking := [party for party, release in spu_releases.items() if not release]:
        obstacle, advice = f"spu is not installed at {' or '.join(lacking)}", f"run {_INSTALL} there"
    elif len(set(spu_releases.values())) > 1:
        obstacle, advice = "the parties have different releases of spu", f"run {_INSTALL} at both"
    else:
        return Choice(Engine.SPU, plan.protocol or Protocol.RR22)
    if plan.engine == Engine.SPU:
        raise Failure(f"the job demands the spu engine, but {obstacle}", advice)
    if plan.protocol is None:
        return built_in
    return Choice(built_in.engine, built_in.protocol, f" instead of {_NAMES[plan.protocol]}: {obstacle}")


def _fingerprint(setup: PsiSetup) -> str:
    """Without the wording, which may differ between releases."""
    plan = replace(setup.plan, notes=(), sides=tuple(Side(side.keys, side.duplicates) for side in setup.plan.sides))
    return hashlib.sha256(msgspec.json.encode((plan, setup.parties), order="deterministic")).hexdigest()
