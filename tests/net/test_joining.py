"""Join strings, addresses, proxies and the port's certificates, without a server."""

import asyncio
import ssl

import pytest

from hanse.model.errors import HanseError
from hanse.model.settings import Tls
from hanse.net import proxies
from hanse.net.addresses import check_url, split_address
from hanse.net.https import Https, prepare
from hanse.net.joining import Join

JOIN = Join("site", ("https://hub.example.org/hanse", "https://[::1]:7443"), "ab" * 32, "alice", "cd" * 24)


@pytest.mark.parametrize("dress", ["{}", "{}\r\n", "\ufeff{}", '"{}"', "`{}`", "“{}”", "\t {} "])
def test_a_join_string_is_read_as_mail_and_editors_leave_it(dress):
    text = JOIN.text()
    assert Join.parse(dress.format(text)) == JOIN
    assert Join.parse(dress.format(f"{text[:72]}\r\n  {text[72:]}")) == JOIN


def test_a_join_string_that_is_cut_or_mistyped_anywhere_is_refused():
    text = JOIN.text()
    for at in range(len(text) - 1):
        for spoilt in (text[:at], text[:at] + ("A" if text[at] != "A" else "B") + text[at + 1 :]):
            with pytest.raises(HanseError, match="join string"):
                Join.parse(spoilt)


@pytest.mark.parametrize(
    ("text", "words"), [("hanse2.abc", "newer hanse"), ("x" * 9000, "more than"), ("hanse1.é", "damaged")]
)
def test_what_is_no_join_string_is_named(text, words):
    with pytest.raises(HanseError, match=words):
        Join.parse(text)


@pytest.mark.parametrize(
    "url",
    ["hub:7443", "ftp://hub", "https://", "https://hub:99999", "https://a:b@hub", "https://hub/?x", "https://a..b"],
)
def test_a_url_that_cannot_be_dialled_is_refused(url):
    with pytest.raises(HanseError, match="must be https://HOST"):
        check_url("--url", url)


def test_listening_addresses():
    assert [split_address(text) for text in (":1", "[::1]:0", "hub:7443")] == [
        ("0.0.0.0", 1),
        ("::1", 0),
        ("hub", 7443),
    ]
    for text in ("7443", "hub:", "::1:80", "hub:65536", "hub:-1"):
        with pytest.raises(HanseError, match="HOST:PORT"):
            split_address(text)


@pytest.mark.parametrize(
    ("url", "chosen", "expected"),
    [
        ("wss://hub.example.org/x", "", "http://secure:1"),
        ("ws://hub.example.org/x", "", "http://plain:2"),
        ("wss://127.0.0.1:7443/x", "", None),
        ("wss://site.inside.example/x", "", None),
        ("wss://notinside.example/x", "", "http://secure:1"),
        ("wss://10.1.2.3/x", "http://own:3", None),
        ("wss://own-site:7444/x", "http://own:3", None),
        ("wss://hub.example.org/x", "http://own:3", "http://own:3"),
        ("wss://hub.example.org/x", "none", None),
    ],
)
def test_which_proxy_is_used(monkeypatch, url, chosen, expected):
    for name, value in {
        "https_proxy": "secure:1",
        "http_proxy": "http://plain:2",
        "no_proxy": ".inside.example, 10.0.0.0/8",
    }.items():
        monkeypatch.setenv(name, value)
    proxies.choose_proxy(chosen, direct="https://own-site:7444")
    try:
        assert proxies.proxy_for(url) == expected
    finally:
        proxies.choose_proxy("")


def test_the_operator_s_certificate_is_taken_up_when_it_changes_and_a_bad_one_never(tmp_path, caplog):
    pems = []
    for name in ("first", "second"):
        prepare(Tls(str(tmp_path / name)))
        pems.append((tmp_path / name / "server.pem").read_text())
    given = tmp_path / "given.pem"
    given.write_text(pems[0])

    async def eventually(condition):
        async with asyncio.timeout(60):
            while not await asyncio.to_thread(condition):
                await asyncio.sleep(0.02)

    async def main():
        https = Https(Tls(str(tmp_path / "own"), certificate=str(given), lifetime=0.2))
        server = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0, ssl=https.context)
        watching = asyncio.create_task(https.keep_fresh())

        def serves(pem):
            return ssl.get_server_certificate(server.sockets[0].getsockname()) in pem

        given.write_text(pems[0].partition("-----BEGIN CERT")[0] + "".join(pems[1].partition("-----BEGIN CERT")[1:]))
        await eventually(lambda: "is not the key of" in caplog.text)
        assert await asyncio.to_thread(serves, pems[0])
        given.write_text(pems[1])
        await eventually(lambda: serves(pems[1]))
        watching.cancel()
        server.close()

    asyncio.run(main())
