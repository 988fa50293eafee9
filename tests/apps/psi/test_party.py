"""What each party gets from a PSI, with each engine."""

import itertools
import re
import tempfile
import threading
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from hanse.apps.engines import spu
from hanse.apps.psi.plan import Duplicates, Engine, Join, Normalisation, Protocol, Side
from tests.apps.parties import Tunnel, installed_engines
from tests.apps.psi.parties import ENGINES, NAMES, ids, psi, run, setups

each_engine = pytest.mark.parametrize("engine", ENGINES)


def examples(number):
    return settings(
        max_examples=number,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


@each_engine
def test_no_key_in_common_gives_a_header_only_table(tmp_path, engine):
    alice, bob = psi(tmp_path, "id,age\na,1\n", "id,city\nb,x\n", engine=engine)
    assert (alice.output.read_text(), bob.output.read_text()) == ("id,age\n", "id,city\n")


@each_engine
def test_a_table_without_rows_matches_nothing(tmp_path, engine):
    alice, bob = psi(tmp_path, "id,age\n", ids("a"), engine=engine)
    assert (alice.output.read_text(), bob.output.read_text()) == ("id,age\n", "id\n")


@each_engine
def test_quoted_fields_and_names_match_and_arrive_unchanged(tmp_path, engine):
    left = '"id","note, long"\n"Doe, J","said ""hi"""\n"5"" disk","two\nlines"\n007,=1+1\nNA," padded "\nx,""\ny,\n'
    right = ids("Doe, J", '5" disk', "007", "NA", "7", "x", "y")
    alice, bob = psi(tmp_path, left, right, engine=engine)
    assert alice.output.read_text() == (
        'id,"note, long"\n007,=1+1\n"5"" disk","two\nlines"\n"Doe, J","said ""hi"""\nNA, padded \nx,""\ny,\n'
    )
    assert bob.keys == alice.keys


@each_engine
def test_an_empty_line_is_never_a_key(tmp_path, engine):
    alice, bob = psi(tmp_path, "id\na\n\nb\n\n", "id\n\nb\n\n\nc\n", engine=engine)
    assert alice.rows == bob.rows == [["b"]]


@each_engine
@pytest.mark.parametrize(("keys", "matched", "empty"), [("id", ["a", "b"], 2), ("id,part", ["a"], 3)])
def test_an_empty_key_matches_nothing_and_its_owner_is_told(tmp_path, engine, keys, matched, empty):
    table = 'id,part,v\na,1,x\n,2,x\n" ",3,x\nb,,x\n'
    alice, bob = psi(tmp_path, table, table, keys=keys, engine=engine)
    assert alice.keys == bob.keys == matched
    assert f"read 4 rows, skipped {empty} with an empty key" in alice.report.in_full(alice.setup)


TWO_COPIES, THREE_COPIES = "id,v\nsecret,a1\nother,a\nsecret,a2\n", "id,w\nsecret,b1\nsecret,b2\nsecret,b3\n"


@each_engine
def test_duplicates_are_refused_by_default_without_quoting_the_key(tmp_path, engine):
    alice, bob = psi(tmp_path, TWO_COPIES, ids("secret"), engine=engine)
    assert alice.failure.message == (
        "table alice-table has 1 duplicate key (first in data rows 1 and 3), and the --duplicates policy is refuse"
    )
    assert "--duplicates distinct" in alice.failure.next
    assert (alice.failure.after, bob.failure.after) == ("", "alice")


@each_engine
def test_distinct_keeps_the_first_row_of_a_key(tmp_path, engine):
    alice, bob = psi(tmp_path, TWO_COPIES, THREE_COPIES, duplicates="distinct", engine=engine)
    assert (alice.rows, bob.rows) == ([["secret", "a1"]], [["secret", "b1"]])
    assert "skipped 2 duplicates" in bob.report.note(bob.setup)


@each_engine
def test_join_gives_every_combination_side_by_side(tmp_path, engine):
    alice, bob = psi(tmp_path, TWO_COPIES, THREE_COPIES, duplicates="join", engine=engine)
    pairs = [(left[1], right[1]) for left, right in zip(alice.rows, bob.rows, strict=True)]
    assert pairs == list(itertools.product(["a1", "a2"], ["b1", "b2", "b3"]))


@each_engine
def test_a_lone_receiver_gets_every_combination_too(tmp_path, engine):
    alice, bob = psi(tmp_path, TWO_COPIES, THREE_COPIES, duplicates="join", receivers=("alice",), engine=engine)
    assert [row[1] for row in alice.rows] == ["a1"] * 3 + ["a2"] * 3
    assert not bob.output.exists()


@each_engine
def test_five_thousand_common_keys_give_five_thousand_rows(tmp_path, engine):
    alice, bob = psi(tmp_path, ids(*range(10_000)), ids(*range(5_000, 15_000)), engine=engine)
    assert alice.keys == bob.keys == sorted(map(str, range(5_000, 10_000)))
    assert len(alice.progress) > 2
    assert alice.progress == sorted(alice.progress)


@pytest.mark.spu
@pytest.mark.parametrize("protocol", Protocol)
def test_spu_can_give_the_result_to_the_second_party_alone(tmp_path, protocol):
    tables = ids(*range(30)), ids(*range(20, 90))
    alice, bob = psi(tmp_path, *tables, engine=Engine.SPU, protocol=protocol, receivers=("bob",))
    assert bob.keys == list(map(str, range(20, 30)))
    assert not alice.output.exists()


@pytest.mark.spu
@pytest.mark.parametrize("protocol", Protocol)
def test_spu_runs_each_protocol_and_leaves_no_litter(tmp_path, monkeypatch, protocol):
    scratch = tmp_path / "it's a [scratch] $(folder)*"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    logged, follow_log = [], spu.follow_log
    monkeypatch.setattr(spu, "follow_log", lambda lines: follow_log(logged.append(line) or line for line in lines))
    alice, bob = psi(tmp_path, ids(*range(300)), ids(*range(200, 900)), engine=Engine.SPU, protocol=protocol)
    assert alice.keys == bob.keys == list(map(str, range(200, 300)))
    assert (alice.report.choice.engine, alice.report.choice.protocol) == (Engine.SPU, protocol)
    assert len(bob.progress) > 2
    assert not list(scratch.iterdir())
    traces = re.findall(r"/\S+\.trace", "".join(logged))  # only its own: other tests write there too
    assert traces
    assert not any(Path(trace).exists() for trace in traces)


@pytest.mark.spu
def test_the_parties_take_the_fastest_engine_that_both_have(tmp_path):
    both = setups(tmp_path, ids(1, 2), ids(2, 3), engines=installed_engines())
    alice, _ = run(both)
    assert str(alice.report.choice) == "ran RR22 with the spu engine"
    alice, bob = run([both[0], replace(both[1], engines=tmp_path)])
    assert str(alice.report.choice) == "ran ECDH on Curve25519 with the built-in engine"
    assert alice.keys == bob.keys == ["2"]


@each_engine
def test_a_gb18030_file_with_semicolons_matches_a_parquet_file_on_chinese_names(tmp_path, engine):
    text, parquet = tmp_path / "left.csv", tmp_path / "right.parquet"
    text.write_bytes("姓名;城市\r\n张伟;北京\r\n王芳;上海\r\n李娜;广州\r\n刘洋;深圳\r\n".encode("gb18030"))
    pq.write_table(pa.table({"name": ["李娜", "陈静", "张伟"], "age": [31, 40, None]}), parquet)
    alice, bob = psi(tmp_path, text, parquet, sides=(Side(("姓名",)), Side(("name",))), engine=engine)
    assert alice.rows == [["张伟", "北京"], ["李娜", "广州"]]
    assert bob.rows == [["张伟", ""], ["李娜", "31"]]


def test_keys_are_normalised_to_compare_and_written_as_they_were(tmp_path):
    rules = Normalisation(fold_case=True)
    alice, bob = psi(tmp_path, ids(" Zoe\u0308 ", "x"), ids("ZO\u00cb"), normalisation=rules)
    assert (alice.keys, bob.keys) == ([" Zoe\u0308 "], ["ZO\u00cb"])


def test_long_keys_that_differ_only_at_the_end_match_exactly_and_side_by_side(tmp_path):
    keys = ["x" * 5000 + str(number) for number in range(30)]
    alice, bob = psi(tmp_path, ids(*keys[:20]), ids(*keys[:9:-1]))
    assert alice.keys == bob.keys
    assert sorted(alice.keys) == keys[10:20]


def test_a_missing_column_is_named_to_its_owner_alone(tmp_path):
    sides = (Side(("id1",), keys_setting="input/receiver_input/key"), Side(("id",)))
    alice, bob = psi(tmp_path, "id,age,income\n1,2,3\n", ids(1), sides=sides)
    assert alice.failure.message == 'table alice-table has no column "id1" (it has: id, age, income)'
    assert alice.failure.next == "change input/receiver_input/key, then submit the job again"
    assert (bob.failure.message, bob.failure.after) == ("it gave up because alice failed", "alice")


def test_every_other_party_names_the_one_that_failed_first(tmp_path):
    alice, bob, carol = psi(tmp_path, ids(1), ids(1), "other\n1\n")
    assert [party.failure.after for party in (alice, bob, carol)] == ["carol", "carol", ""]


def test_a_party_that_is_no_receiver_is_not_told_the_size_even_by_a_note(tmp_path):
    alice, bob = psi(tmp_path, ids(1, 2, 3), ids(2, 3), receivers=("bob",))
    assert bob.keys == ["2", "3"]
    assert not alice.output.exists()
    assert "matched" not in alice.report.in_full(alice.setup) + bob.report.note(bob.setup)
    assert "matched 2 keys" in bob.report.in_full(bob.setup)


@pytest.mark.parametrize("parties", [2, 3])
def test_size_only_gives_receivers_one_number(tmp_path, parties):
    tables = [ids(*range(10)), ids(*range(3, 20)), ids(*range(3, 10), 15, 30)][:parties]
    first, *others = psi(tmp_path, *tables, size_only=True, receivers=NAMES[1:parties])
    assert {party.output.read_text() for party in others} == {"size\n7\n"}
    assert first.report.matched is None


def test_an_empty_result_fails_where_the_config_forbids_it(tmp_path):
    alice, _ = psi(tmp_path, ids(1), ids(2), fail_if_empty=True)
    assert "allow_empty_result" in alice.failure.message


def test_the_report_table_has_the_counts(tmp_path):
    alice, _ = psi(tmp_path, "id,v\na,1\na,2\n,3\nb,4\n", ids("a"), duplicates="distinct", report="report")
    assert alice.setup.outputs["report"].read_text() == (
        "rows_read,rows_with_empty_key,duplicate_rows_skipped,distinct_keys,keys_matched,rows_written\n4,1,1,2,1,1\n"
    )


def test_a_join_that_would_explode_is_refused(tmp_path):
    alice, _ = psi(tmp_path, ids(*["N/A"] * 4000), ids(*["N/A"] * 4000), duplicates="join")
    assert "over 10,000,000 rows for one key" in alice.failure.message


def test_parties_with_different_settings_refuse_to_go_on(tmp_path):
    strict, _ = setups(tmp_path, ids("a"), ids("A"))
    lenient = setups(tmp_path, ids("a"), ids("A"), normalisation=Normalisation(fold_case=True))[1]
    lenient = replace(lenient, control=replace(lenient.control, own=strict.control.others["bob"][1]))
    assert any("other PSI settings" in party.failure.message for party in run([strict, lenient]))


AWKWARD = st.text(st.sampled_from("ab01,;\"'\\\n\t中😀é"), min_size=1, max_size=4).filter(
    lambda key: key == key.strip()
)


@each_engine
@examples(8)
@given(st.sets(AWKWARD, min_size=4, max_size=40), st.randoms(use_true_random=False))
def test_the_result_is_the_plain_set_intersection(tmp_path, engine, keys, random):
    left, right = (random.sample(sorted(keys), len(keys) * 2 // 3) for _ in range(2))
    tables = ([["id", "v"], *([key, "v"] for key in side)] for side in (left, right))
    alice, bob = psi(tmp_path, *tables, engine=engine)
    assert alice.keys == bob.keys == sorted(set(left) & set(right))


def plain_join(tables, duplicates, join, padded):
    """Each party's column of tags, by the book."""
    groups = [defaultdict(list) for _ in tables]
    for group, table in zip(groups, tables, strict=True):
        for key, tag in table:
            if not (key and group[key] and duplicates == Duplicates.DISTINCT):
                group[key].append(tag)
    common = sorted(set.intersection(*map(set, groups)) - {""})
    joined = [row for key in common for row in itertools.product(*(group[key] for group in groups))]
    joined = [] if join == Join.DIFFERENCE else joined
    everyone = range(len(tables))
    for keeper in {Join.INNER: [], Join.LEFT: [0], Join.RIGHT: [everyone[-1]]}.get(join, everyone):
        for key in sorted(set(groups[keeper]) - set(common), key=lambda key: (not key, key)):
            joined += [["" if party != keeper else tag for party in everyone] for tag in groups[keeper][key]]
    return [[row[party] for row in joined if row[party] or padded] for party in everyone]


@each_engine
@pytest.mark.parametrize("join", Join)
@examples(4)
@given(random=st.randoms(use_true_random=True))
def test_every_mode_agrees_with_a_plain_join(tmp_path, engine, join, random):
    names = NAMES[: 2 if engine == Engine.SPU else random.choice([2, 2, 3, 4])]
    tables = [[(random.choice(["", *"aaabbcdefg"]), f"{name}{row}") for row in range(12)] for name in names]
    duplicates, padded = random.choice(["distinct", "join", "join"]), random.random() < 0.5
    receivers = tuple(random.sample(names, random.randint(1, len(names))))
    parties = psi(
        tmp_path,
        *([("id", "tag"), *table] for table in tables),
        engine=engine,
        join=join,
        duplicates=duplicates,
        padded=padded,
        receivers=receivers,
    )
    for party, tags in zip(parties, plain_join(tables, duplicates, join, padded), strict=True):
        if party.setup.me in receivers:
            assert [row[1] for row in party.rows] == tags
            assert party.report.written == len(tags)
        else:
            assert not party.output.exists()


@pytest.mark.spu
@pytest.mark.timeout(30)
def test_spu_goes_on_when_the_answer_to_one_partys_greeting_is_late(tmp_path, monkeypatch):
    first = threading.Lock()

    def slow_once(tunnel, source, target):
        if first.acquire(blocking=False):
            time.sleep(1.5)
        tunnel._copy(source, target)

    monkeypatch.setattr(Tunnel, "_copy_back", slow_once)
    alice, bob = psi(tmp_path, ids(1, 2), ids(2, 3), engine=Engine.SPU)
    assert alice.keys == bob.keys == ["2"]
