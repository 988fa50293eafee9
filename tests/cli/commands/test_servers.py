"""What `hanse hub`, `hanse site` and `hanse agent` refuse before they start, and the files that they keep."""

import json
import sys

import pytest

from hanse.cli.main import main
from hanse.home.server_files import SiteFile
from hanse.net.joining import Join

FOR_AGENT = Join("agent", ("https://127.0.0.1:1",), "ab" * 32, "alice", "token", "far").text()


@pytest.fixture
def refusal(tmp_path, monkeypatch, capfd):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hanse", *map(str, arguments), "--home", str(tmp_path)])
        with pytest.raises(SystemExit) as end:
            main()
        assert end.value.code == 1
        return capfd.readouterr().err

    return run


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["site"], "give --join"),
        (["site", "--join", FOR_AGENT], "is for `hanse agent`"),
        (["agent", "--join", FOR_AGENT[:-9]], "cut short"),
        (["agent", "--join", FOR_AGENT, "--gateway", "https://far"], "go together"),
        (["hub", "--listen", "7443"], "HOST:PORT"),
        (["hub", "--url", "hub.example.org"], "must be https://"),
        (["hub", "--proxy", "socks5://me:hidden@proxy"], "the proxy must be"),
        (["hub", "--tls-key", "key.pem"], "needs --tls-cert"),
        (["hub", "--listen", "127.0.0.1:0", "--tls-cert", "/no/such.pem"], "cannot read /no/such.pem"),
        (["hub", "--certificate-lifetime", "1000d"], "from 3s to 825d"),
    ],
)
def test_a_bad_option_is_named_and_not_remembered(refusal, tmp_path, arguments, words):
    said = refusal(*arguments)
    assert words in said
    assert "hidden" not in said
    assert not list(tmp_path.glob("*.json"))


@pytest.mark.parametrize(("owner", "command"), [("site", "up"), ("up", "hub"), ("hub", "site"), ("site", "agent")])
def test_a_home_serves_one_command(refusal, tmp_path, owner, command):
    (tmp_path / f"{owner}.json").write_text('{"version": 1}')
    assert f"is the home of `hanse {owner}`" in refusal(command)


def test_up_does_not_write_over_a_client_file_that_somebody_was_given(refusal, tmp_path):
    (path := tmp_path / "client.json").write_text(content := '{"url": "https://hub", "token": "the only copy"}')
    assert "which would be lost" in refusal("up")
    assert path.read_text() == content


@pytest.mark.parametrize(("content", "words"), [('{"version": 2, "new": 1}', "newer hanse"), ("{", "is damaged")])
def test_a_file_that_cannot_be_understood_is_left_alone(refusal, tmp_path, content, words):
    (tmp_path / "hub.json").write_text(content)
    assert words in refusal("hub")
    assert (tmp_path / "hub.json").read_text() == content


def test_an_empty_option_brings_its_default_back():
    file = SiteFile(cpu=1000, listen="127.0.0.1:1", gateway="http://here", certificate_lifetime=60)
    file.follow(dict.fromkeys(("cpu", "listen", "gateway", "certificate_lifetime", "ingress"), ""))
    assert file == SiteFile(ingress="")


@pytest.mark.parametrize(
    ("role", "option", "kept"),
    [
        ("site", "--hub", {"hubs": ["http://127.0.0.1:1"]}),
        ("agent", "--site", {"site": "http://127.0.0.1:1", "node": "far"}),
    ],
)
def test_the_only_address_of_a_hub_or_site_is_not_forgotten(refusal, tmp_path, role, option, kept):
    (path := tmp_path / f"{role}.json").write_text(content := json.dumps({"version": 1, "domain": "alice", **kept}))
    assert f"{option} cannot be empty" in refusal(role, option, "")
    assert path.read_text() == content
