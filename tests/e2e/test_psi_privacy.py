"""No id, nor anything that a guess could be checked against, passes between the parties or reaches the hub."""

import base64
import hashlib
import json
import random
import sys
from pathlib import Path

import pytest

from hanse.apps.builtin import BUILT_IN
from hanse.apps.engines.curve import to_points
from hanse.apps.workspace import DIGEST
from tests.apps.parties import installed_engines
from tests.cluster import Cluster, unique

TOOLS = Path(__file__).with_name("eavesdropping")
HASHES = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512", "sha3_256", "blake2b", "blake2s")
IDS = [str(number) for number in random.Random(1).sample(range(10**17, 10**18), 150)]
TABLES = {"alice": IDS[:100], "bob": IDS[50:]}
COMMON = sorted(IDS[50:100])


def telltales(salt):
    """What each value would give away. Eight bytes of a hash are enough to check a guess."""
    found = {}
    for key in IDS:
        text = key.encode()
        found[text] = found[int(key).to_bytes(8, "big")] = found[int(key).to_bytes(8, "little")] = "an id"
        found |= {hashlib.new(name, text).digest()[:8]: f"a plain {name}" for name in HASHES}
        digest = hashlib.sha256(salt.hex().encode() + text).digest()[:DIGEST]
        found[to_points(text, len(text))[:8]] = found[to_points(digest, DIGEST)[:8]] = "an unblinded point"
        if key not in COMMON:  # the other party has the salt
            found[digest[:8]] = "the salted digest of an unmatched id"
    return found


def spellings(value):
    yield from (value, value.hex().encode(), value.hex().upper().encode())
    for shift in range(3):  # its place in a longer text decides how base64 spells it
        whole = value[shift:][: (len(value) - shift) // 3 * 3]
        yield from (base64.b64encode(whole), base64.urlsafe_b64encode(whole))


def leaks(files, salt):
    data = b"".join(file.read_bytes() for file in files)
    needles = {spelt: what for value, what in telltales(salt).items() for spelt in spellings(value)}
    starts = {int.from_bytes(needle[:8], sys.byteorder) for needle in needles}
    seen = set()
    for offset in range(8):
        rest = memoryview(data)[offset:]
        seen |= starts.intersection(rest[: len(rest) // 8 * 8].cast("Q"))
    return {
        what for needle, what in needles.items() if int.from_bytes(needle[:8], sys.byteorder) in seen and needle in data
    }


class Watched:
    def __init__(self, folder, **env):
        self.folder = folder
        self.cluster = Cluster(folder / "home", env={"PYTHONPATH": str(TOOLS), "RECORDINGS": str(folder), **env})
        for domain, keys in TABLES.items():
            (self.cluster.data(domain) / "ids.csv").write_text("\n".join(["id", *keys, ""]))
            table = {"domain_id": domain, "domaindata_id": f"{domain}-ids", "type": "table", "relative_uri": "ids.csv"}
            assert self.cluster.kuscia("domaindata/create", table, domain)["status"]["code"] == 0

    def intersect(self, plant, protocol="PROTOCOL_RR22"):
        """What leaked on the wire, what the hub received, and what it stored."""
        name = unique("tapped")
        taps = self.folder / name
        taps.mkdir()
        self.cluster.hanse("apply", "-f", "-", input=_app_image(name, taps, plant) + "\n---\n" + _job(name, protocol))
        self.note = self.cluster.reach(name, "Succeeded")["notes"][0]["message"]
        for domain in TABLES:
            assert (self.cluster.data(domain) / "common.csv").read_text().split() == ["id", *COMMON]
        home = self.cluster.home
        wire, received = list(taps.glob("wire-*")), list(self.folder.glob("hub-*"))
        stored = [file for file in (*home.glob("hub/**/*"), home / "logs/hub.log") if file.is_file()]
        # The recordings are real: they hold at least eight bytes for each id, and the note that came from the app.
        assert sum(file.stat().st_size for file in wire) > 8 * len(IDS)
        for files in (received, stored):
            assert any(self.note[-30:].encode() in file.read_bytes() for file in files)
        return tuple(leaks(files, (taps / "salt").read_bytes()) for files in (wire, received, stored))


def _app_image(name, taps, plant):
    program = BUILT_IN["psi"].roles[0].program
    container = {
        "name": "psi",
        "command": [sys.executable, str(TOOLS / "wiretap.py"), str(taps), plant, "psi.conf"],
        "workingDir": "/work",
        "configVolumeMounts": [{"mountPath": "/work/psi.conf", "subPath": "psi.conf"}],
        "ports": [{"name": port.name, "scope": port.scope, "protocol": port.protocol} for port in program.ports],
    }
    spec = {
        "image": {"name": name, "tag": "1"},
        "configTemplates": {"psi.conf": program.configs[0].template},
        "deployTemplates": [{"name": "psi", "replicas": 1, "spec": {"containers": [container]}}],
    }
    return _manifest("AppImage", name, spec)


def _job(name, protocol):
    config = {
        "sf_node_eval_param": {
            "comp_id": "data_prep/psi:1.0.0",
            "attr_paths": ["input/input_ds1/keys", "input/input_ds2/keys", "protocol"],
            "attrs": [{"ss": ["id"]}, {"ss": ["id"]}, {"s": protocol}],
        },
        "sf_input_ids": ["alice-ids", "bob-ids"],
        "sf_output_ids": ["common"],
        "sf_output_uris": ["common.csv"],
    }
    parties = [{"domainID": domain} for domain in TABLES]
    task = {"alias": "psi", "appImage": name, "taskInputConfig": json.dumps(config), "parties": parties}
    return _manifest("KusciaJob", name, {"initiator": "alice", "tasks": [task]})


def _manifest(kind, name, spec):
    return json.dumps(
        {"apiVersion": "kuscia.secretflow/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    )


@pytest.fixture
def watch(tmp_path):
    started = []
    yield lambda **env: started.append(Watched(tmp_path, **env)) or started[-1]
    for watched in started:
        watched.cluster.close()


def test_nothing_leaks_and_the_same_check_catches_planted_engines(watch):
    watched = watch()
    assert watched.intersect("none") == (set(), set(), set())
    assert "built-in engine" in watched.note
    assert watched.intersect("unblinded") == ({"an unblinded point"}, set(), set())
    assert watched.intersect("hashes") == ({"a plain sha256"}, {"a plain md5"}, {"a plain md5"})


@pytest.mark.spu
@pytest.mark.parametrize("protocol", ["PROTOCOL_RR22", "PROTOCOL_KKRT"])
def test_nothing_leaks_with_the_fast_engine(watch, protocol):
    watched = watch(HANSE_ENGINES=str(installed_engines()))
    assert watched.intersect("none", protocol) == (set(), set(), set())
    assert "spu engine" in watched.note


@pytest.mark.parametrize("spell", [bytes, base64.b64encode, base64.b16encode, lambda data: data.hex().encode()])
@pytest.mark.parametrize("shift", range(3))
def test_the_check_finds_a_truncated_hash_however_it_is_spelt(tmp_path, spell, shift):
    (tmp_path / "sent").write_bytes(spell(bytes(shift) + hashlib.sha1(IDS[0].encode()).digest()[:8] + bytes(9)))
    assert leaks([tmp_path / "sent"], b"") == {"a plain sha1"}
