import json

import pytest

from hanse.home.contexts import Context, Contexts, config_dir, resolve
from hanse.model.errors import HanseError


@pytest.fixture(autouse=True)
def _two_contexts(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.delenv("HANSE_HOME")
    Contexts(current="a", contexts={"a": Context("/a"), "b": Context("/b", "bob")}).write()


def test_what_is_said_nearer_to_the_command_goes_first(monkeypatch):
    assert resolve() == Context("/a")
    monkeypatch.setenv("HANSE_CONTEXT", "b")
    assert resolve() == Context("/b", "bob")
    monkeypatch.setenv("HANSE_HOME", "/variable")
    assert [resolve().home, resolve(name="a").home, resolve("/flag").home] == ["/variable", "/a", "/flag"]
    with pytest.raises(HanseError, match="not both"):
        resolve("/flag", "a")


def test_an_unknown_context_never_falls_back_on_another_hub():
    with pytest.raises(HanseError, match=r"no context 'c' \(known: a, b\)"):
        resolve(name="c")


@pytest.mark.parametrize(("text", "said"), [("{", "is damaged"), (json.dumps({"version": 2}), "from a newer hanse")])
def test_a_file_that_cannot_be_read_is_named(text, said):
    (config_dir() / "contexts.json").write_text(text)
    with pytest.raises(HanseError, match=rf"contexts\.json.*{said}"):
        resolve()
