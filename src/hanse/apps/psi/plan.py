"""What a PSI task is to do, whichever dialect asked for it. As JSON, it is the config of the `psi` app."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal

from hanse.model.errors import invalid
from hanse.model.record import Record

KEY_COLUMNS = 32


class Join(StrEnum):
    INNER = "inner"
    LEFT = "left"  # and the unmatched rows of the first table
    RIGHT = "right"  # and those of the last
    FULL = "full"  # and those of every table
    DIFFERENCE = "difference"  # only the unmatched rows


class Duplicates(StrEnum):
    REFUSE = "refuse"
    DISTINCT = "distinct"  # the first row of each key
    JOIN = "join"  # every combination, as in SQL


class Unicode(StrEnum):
    NFC = "nfc"
    NFKC = "nfkc"
    NONE = "none"


class Engine(StrEnum):
    BUILT_IN = "built-in"
    SPU = "spu"


class Protocol(StrEnum):
    RR22 = "rr22"
    KKRT = "kkrt"
    FOURQ = "ecdh-fourq"
    SM2 = "ecdh-sm2"
    CURVE25519 = "ecdh-25519"
    SECP256K1 = "ecdh-secp256k1"


class Normalisation(Record, frozen=True, forbid_unknown_fields=True):
    trim: bool = True
    unicode: Unicode = Unicode.NFC
    fold_case: bool = False


class Side(Record, frozen=True, forbid_unknown_fields=True):
    """How one input takes part."""

    keys: tuple[str, ...]
    duplicates: Duplicates = Duplicates.REFUSE
    # Where the user wrote these two, for the advice that comes with a failure.
    keys_setting: str = ""
    duplicates_setting: str = ""


class Plan(Record, frozen=True, forbid_unknown_fields=True):
    version: Literal[1]
    sides: tuple[Side, ...]  # in the order of the task's inputs
    output: str
    report: str = ""  # a second output, for the counts
    receivers: tuple[str, ...] = ()  # empty: every party
    first_receives_alone: bool = False  # the owner of the first input, whoever that turns out to be
    join: Join = Join.INNER
    left: str = ""  # the domain on the left, if not the first input's
    padded: bool = False  # an empty row stands for each unmatched row of another party
    size_only: bool = False
    fail_if_empty: bool = False
    normalisation: Normalisation = Normalisation()
    engine: Engine | None = None  # a demand
    protocol: Protocol | None = None  # a wish: if another runs, the job says so
    notes: tuple[str, ...] = ()  # what was asked for and has no effect

    def receiving(self, owners: Sequence[str]) -> tuple[str, ...]:
        """`owners` are the domains in the order of their inputs, here and below."""
        if self.first_receives_alone:
            return (owners[0],)
        return tuple(owner for owner in owners if owner in self.receivers or not self.receivers)

    def keeping_unmatched(self, owners: Sequence[str]) -> tuple[str, ...]:
        match self.join:
            case Join.INNER:
                return ()
            case Join.LEFT:
                return (self.left or owners[0],)
            case Join.RIGHT:
                return (owners[-1],)
            case Join.FULL | Join.DIFFERENCE:
                return tuple(owners)


def check_plan(plan: Plan, domains: Sequence[str]) -> None:
    if len(domains) < 2:
        raise invalid("a PSI needs the tables of at least two domains")
    if twice := [domain for domain in domains if domains.count(domain) > 1]:
        raise invalid(f"{twice[0]} takes part twice; a PSI takes one table from each domain")
    if len(plan.sides) != len(domains):
        raise invalid(f"the PSI has keys for {len(plan.sides)} tables, but {len(domains)} parties")
    for side in plan.sides:
        where = side.keys_setting or "a table's key"
        if not side.keys or not all(key.strip() for key in side.keys):
            raise invalid(f"{where} must name a column")
        if len(side.keys) > KEY_COLUMNS:
            raise invalid(f"{where} has {len(side.keys)} columns; the limit is {KEY_COLUMNS}")
        if twice := [key for key in side.keys if side.keys.count(key) > 1]:
            raise invalid(f'{where} names the column "{twice[0]}" twice')
    if len({len(side.keys) for side in plan.sides}) > 1:
        keys = " against ".join(",".join(side.keys) for side in plan.sides)
        raise invalid(f"the keys must have the same number of columns ({keys})")
    for what, domain in (*(("receiver", each) for each in plan.receivers), ("left side", plan.left or domains[0])):
        if domain not in domains:
            raise invalid(f'{what} "{domain}" is not a party (they are: {", ".join(domains)})')
    if plan.size_only and plan.join != Join.INNER:
        raise invalid(f"size only counts the keys in common, so it cannot go with the join {plan.join}")
    if plan.engine == Engine.SPU and (plan.size_only or len(domains) > 2):
        raise invalid(f"the spu engine cannot {'count only' if plan.size_only else 'join more than two parties'}")
    if plan.engine == Engine.BUILT_IN and plan.protocol not in (None, Protocol.CURVE25519):
        raise invalid(f"the built-in engine has only {Protocol.CURVE25519}; {plan.protocol} needs the spu engine")
