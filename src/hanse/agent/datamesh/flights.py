"""DataMesh's Arrow Flight service. A ticket is the command itself, which is checked again when it is used."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial

from hanse.agent.datamesh import services
from hanse.agent.datamesh.tables import MeshTables
from hanse.agent.datamesh.transfers import Transfer
from hanse.dialects.kuscia.messages.mesh import PACKAGE, ContentType, Id, QueryCommand, UpdateCommand
from hanse.model.errors import HanseError, Problem, invalid
from hanse.net import flight, protobuf
from hanse.net.rpc import Context, Rpc

_HERE = flight.Location("kuscia://datamesh")  # by which Kuscia's clients know to stay on this connection
_COMMANDS: dict[str, type[Id]] = {
    f"{PACKAGE}.CommandGetDomainDataSchema": Id,
    f"{PACKAGE}.CommandDomainDataQuery": QueryCommand,
    f"{PACKAGE}.CommandDomainDataUpdate": UpdateCommand,
}
_ACTIONS = {f"Action{path.partition('/')[2]}Request": method for path, method in services.METHODS.items()}


def rpcs(tables: MeshTables) -> dict[str, Rpc]:
    return {
        f"{flight.SERVICE}/GetSchema": Rpc(flight.Descriptor, partial(_schema, tables)),
        f"{flight.SERVICE}/GetFlightInfo": Rpc(flight.Descriptor, partial(_info, tables)),
        f"{flight.SERVICE}/DoGet": Rpc(flight.Ticket, partial(_get, tables), gives_stream=True),
        f"{flight.SERVICE}/DoPut": Rpc(flight.Data, partial(_put, tables), takes_stream=True, gives_stream=True),
        f"{flight.SERVICE}/DoAction": Rpc(flight.Action, partial(_act, tables), gives_stream=True),
    }


def _command(spelt: bytes) -> Id:
    packed = protobuf.decode(spelt, flight.Packed)
    name = packed.type_url.rpartition("/")[2]
    if name == f"{PACKAGE}.CommandDataSourceSqlQuery":
        raise HanseError(Problem.FORBIDDEN, "a task reads only its own inputs, so it cannot send SQL to a source")
    if name not in _COMMANDS:
        raise invalid(f'DataMesh has no command "{name[:100]}"')
    command = protobuf.decode(packed.value, _COMMANDS[name])
    if getattr(command, "partition_spec", ""):
        raise invalid("partition_spec: a table is always read and written whole")
    return command


async def _schema(tables: MeshTables, descriptor: flight.Descriptor, context: Context) -> flight.Result:
    table = await tables.table(_command(descriptor.cmd).id)
    transfer = Transfer("schema", columns=table.columns, kind=table.kind)
    if not table.columns:
        _, path, layout = await tables.content(table.name)
        transfer = Transfer("schema", path, layout, kind=table.kind)
    return flight.Result(await tables.transfers.run(table.name, transfer))


async def _info(tables: MeshTables, descriptor: flight.Descriptor, context: Context) -> flight.Info:
    match command := _command(descriptor.cmd):
        case UpdateCommand(domaindata_request=request) if request:
            await services.create(tables, request)
        case UpdateCommand():
            tables.description(command.id)
        case _:
            await tables.content(command.id)
    return flight.Info(b"", descriptor, (flight.Endpoint(flight.Ticket(descriptor.cmd), (_HERE,)),), -1, -1)


async def _get(tables: MeshTables, ticket: flight.Ticket, context: Context) -> AsyncIterator[flight.Data]:
    if not isinstance(command := _command(ticket.ticket), QueryCommand):
        raise invalid("that ticket is not for reading")
    table, path, layout = await tables.content(command.id)
    raw = command.content_type is ContentType.RAW
    transfer = Transfer("send-bytes" if raw else "send-rows", path, layout, table.columns, command.columns)
    async with aclosing(tables.transfers.messages(table.name, transfer)) as messages:
        async for header, body in messages:
            yield flight.Data(data_header=header, data_body=body)


async def _put(
    tables: MeshTables, stream: AsyncIterator[flight.Data], context: Context
) -> AsyncIterator[flight.Result]:
    first = await anext(stream, flight.Data())
    if not first.flight_descriptor or not isinstance(command := _command(first.flight_descriptor.cmd), UpdateCommand):
        raise invalid("a stream must begin with a descriptor whose command is a ticket for writing")

    async def messages() -> AsyncIterator[tuple[bytes, bytes]]:
        data: flight.Data | None = first
        while data:
            if data.data_header:
                yield data.data_header, data.data_body
            data = await anext(stream, None)

    name = command.id or (command.domaindata_request.id if command.domaindata_request else "")
    await tables.store(name, command.content_type is ContentType.RAW, messages())
    yield flight.Result()


async def _act(tables: MeshTables, action: flight.Action, context: Context) -> AsyncIterator[flight.Result]:
    if (method := _ACTIONS.get(action.type)) is None:
        raise invalid(f'DataMesh has no action "{action.type[:100]}"')
    yield flight.Result(protobuf.encode(await method.respond(tables, protobuf.decode(action.body, method.request))))
