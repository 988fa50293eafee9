import json

import pytest

from hanse.home.client_file import ClientFile
from hanse.model.errors import HanseError


@pytest.mark.parametrize(
    ("server", "content", "words"),
    [
        (None, None, "start it with `hanse up`"),
        ("agent", None, "the home or context of its site"),
        ("site", None, "`hanse token reset` writes a new one"),
        ("site", "", "is damaged: .*`hanse site --home .*` writes it again"),
        (None, "[]", "is damaged: .*ask whoever gave it to you"),
        (None, "{}", "names no hub and no domain"),
        (None, '{"url": "x"}', "the hub has no url or no token"),
        (None, '{"domains": {"alice": {"token": "t"}}}', "alice has no url or no token"),
        (None, '{"version": 2, "domains": []}', "from a newer hanse"),
    ],
)
def test_a_missing_or_broken_one_says_what_to_do(tmp_path, server, content, words):
    if server:
        (tmp_path / f"{server}.json").touch()
    if content is not None:
        (tmp_path / "client.json").write_text(content)
    with pytest.raises(HanseError, match=words):
        ClientFile.read(tmp_path)


def test_a_copy_takes_its_authority_along_but_never_the_server_s_key(tmp_path):
    certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    (tmp_path / "server.pem").write_text("the server's key\n" + certificate)
    entry = {"url": "https://site", "token": "t", "ca": "server.pem"}
    (tmp_path / "client.json").write_text(json.dumps({"domains": {"alice": entry}}), "utf-8-sig")
    ClientFile.read(tmp_path).self_contained(tmp_path).write(copy := tmp_path / "copy.json")
    assert json.loads(copy.read_text()) == {"version": 1, "domains": {"alice": {**entry, "ca": certificate}}}
