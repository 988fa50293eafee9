import asyncio
import socket
from enum import IntEnum
from typing import Annotated

import grpc
import pytest
import uvloop
from msgspec import Struct

from hanse.model.errors import HanseError, Problem
from hanse.net import protobuf, rpc
from hanse.net.protobuf import Int32, Int64, number


class Colour(IntEnum):
    NONE = 0
    RED = 1


class Inner(Struct, frozen=True):
    a: Int32 = 0


class Outer(Struct, frozen=True):
    text: str = ""
    inner: Annotated[Inner | None, number(3)] = None
    several: tuple[Inner, ...] = ()
    by_name: dict[str, str] = {}
    colour: Colour = Colour.NONE
    given: Int32 | None = None
    big: Int64 = 0
    body: Annotated[bytes, number(1000)] = b""


def test_the_bytes_are_protobufs():
    assert protobuf.encode(Outer(inner=Inner(150))) == bytes.fromhex("1a03089601")
    assert protobuf.encode(Outer(given=0)) == bytes.fromhex("3800")
    assert protobuf.encode(Outer()) == b""


@pytest.mark.parametrize(
    "message", [Outer(), Outer("é", Inner(), (Inner(-1), Inner()), {"k": "v"}, Colour.RED, 0, -(2**63), b"\xff")]
)
def test_a_message_comes_back_as_it_was(message):
    assert protobuf.decode(protobuf.encode(message), Outer) == message


def test_unknown_fields_are_told_by_their_paths():
    unknown = []
    assert protobuf.decode(bytes.fromhex("1001 22021005"), Outer, unknown.append) == Outer(several=(Inner(),))
    assert unknown == ["#2", "several[0].#2"]


@pytest.mark.parametrize(
    ("data", "said"),
    [("0a05", "not a valid Outer"), ("0a01ff", "not a valid Outer"), ("3007", "colour must be one of")],
)
def test_bad_bytes_are_refused(data, said):
    with pytest.raises(HanseError, match=said):
        protobuf.decode(bytes.fromhex(data), Outer)


def test_calls_of_every_shape_and_their_failures():
    async def echo(request, context):
        if request.text == "missing":
            raise HanseError(Problem.NOT_FOUND, "there is no such thing")
        return Outer(context.metadata["token"])

    async def double(requests, context):
        async for request in requests:
            yield Inner(request.a * 2)

    async def main():
        methods = {"/t.S/Echo": rpc.Rpc(Outer, echo), "/t.S/Double": rpc.Rpc(Inner, double, True, True)}
        sock, stop = socket.create_server(("127.0.0.1", 0)), asyncio.Event()
        address = f"127.0.0.1:{sock.getsockname()[1]}"
        serving = asyncio.create_task(rpc.serve(methods, sock, stop, message_bytes=1000))
        async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            call = channel.unary_unary("/t.S/Echo", protobuf.encode)
            assert protobuf.decode(await call(Outer(), metadata=[("token", "t")]), Outer).text == "t"
            stream = channel.stream_stream("/t.S/Double", protobuf.encode)(iter([Inner(1), Inner(2)]))
            assert [protobuf.decode(each, Inner).a async for each in stream] == [2, 4]
            for text, code in [("missing", "NOT_FOUND"), ("", "INTERNAL"), ("x" * 2000, "RESOURCE_EXHAUSTED")]:
                with pytest.raises(grpc.aio.AioRpcError) as raised:
                    await call(Outer(text))
                assert raised.value.code().name == code
            stop.set()
            await serving

    uvloop.run(main())
