import pytest

from hanse.model.errors import HanseError
from hanse.model.settings import Allowance, Policy
from hanse.site.audit.log import Audit
from hanse.site.policy.file import FILE, PolicyFile, parse

RULES = 'approves = true\n[[allow]]\n\tapps = ["psi"]\n\tinitiators = ["alice"]\n'
READ = Policy(approves=True, shares_app_text=True, allow=(Allowance(("psi",), ("alice",)),))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved_and_keeps_the_other_options(encoding, ending):
    assert parse(RULES.replace("\n", ending).encode(encoding), Policy(shares_app_text=True)) == READ


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"aproves = true", "no key 'aproves'"),
        (b'approves = "no"', "Expected `bool`, got `str` - at `approves`"),
        (RULES.encode() + b'table = ["x"]', "unknown field `table`"),
        (b'[[allow]]\napps = ["psi"]', "missing required field `initiators`"),
        (b"approves = ", "not valid TOML"),
        (b"approval_days = nan", "approval_days"),
        (b"version = 2", "has version 2"),
        (b"# \xe9", "not UTF-8"),
        (b"#" * 2**21, "larger than 1 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named(content, cause):
    with pytest.raises(HanseError) as refusal:
        parse(content, Policy())
    assert cause in refusal.value.message


@pytest.mark.parametrize("spoil", [lambda path: path.write_text("allow = ["), lambda path: path.write_text(""), "gone"])
def test_rules_are_not_lifted_by_a_file_that_is_broken_emptied_or_gone(tmp_path, spoil):
    file, path = PolicyFile(tmp_path, Policy(shares_app_text=True), Audit(tmp_path)), tmp_path / FILE
    path.write_text(RULES)
    assert (file.current, file.fault) == (READ, "")
    path.unlink() if spoil == "gone" else spoil(path)
    assert (file.current, FILE in file.fault) == (READ, True)
    path.write_text("version = 1")
    assert (file.current.allow, file.fault) == (None, "")


@pytest.mark.parametrize(
    "text", ["approves = false", "shares_app_text = false", "open_ingress = false", '[sandbox]\nrequire = ["sandbox"]']
)
def test_nor_is_any_other_guard(tmp_path, text):
    (tmp_path / FILE).write_text(text)
    file = PolicyFile(tmp_path, Policy(approves=True, shares_app_text=True, open_ingress=True), Audit(tmp_path))
    strict = file.current
    (tmp_path / FILE).write_text("")
    assert (file.current, FILE in file.fault) == (strict, True)
