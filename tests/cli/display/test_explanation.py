from hanse.cli.display.explanation import explain
from hanse.cli.display.terminal import print_table
from hanse.model.reasons import Code, Reason
from hanse.model.views import Phase, Why


def test_a_failure_reads_cause_then_next():
    cause = Reason(Code.APP_ERROR, 'table t has no column "id1"', "alice", next="change the key")
    then = Reason(Code.PEER_FAILED, "bob was stopped because alice failed", "bob")
    why = Why("j", Phase.FAILED, "j failed at alice after 0.4 s", cause, (then,), (), None, ())
    assert explain(why).splitlines() == [
        "j failed at alice after 0.4 s",
        '  cause   table t has no column "id1"',
        "  then    bob was stopped because alice failed",
        "  next    change the key",
    ]


def test_a_wait_names_who_holds_the_room():
    cause = Reason(Code.INSUFFICIENT_RESOURCES, "needs 4 cpu", "alice", detail="held by etl-3 (4 cpu)")
    why = Why("j", Phase.QUEUED, "j has waited 42 s", cause, (), (), None, ())
    assert explain(why) == "j has waited 42 s\n  cause   needs 4 cpu\n  held by etl-3 (4 cpu)"


def test_tables_align_wide_characters_and_disarm_escapes(capsys):
    print_table(["NAME", "N"], [["姓名表", 1], ["\x1b[2J", ""]])
    assert capsys.readouterr().out == "NAME    N\n姓名表  1\n [2J    -\n"
