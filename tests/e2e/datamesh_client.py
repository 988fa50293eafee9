"""Calls a running task's DataMesh as its app would, with Kuscia's own stubs and Arrow's own Flight client."""

import json
from pathlib import Path

import grpc
import pyarrow as pa
from google.protobuf.any_pb2 import Any
from kuscia.proto.api.v1alpha1.datamesh import domaindata_pb2, domaindata_pb2_grpc, flightdm_pb2
from kuscia.proto.api.v1alpha1.datamesh import domaindatasource_pb2 as source_pb2
from kuscia.proto.api.v1alpha1.datamesh import domaindatasource_pb2_grpc as source_grpc
from pyarrow import flight

from tests.cluster import unique, until
from tests.e2e.kuscia_client import job, script_app, task, wait_for

RAW = flightdm_pb2.RAW
DIRECT = [("grpc.enable_http_proxy", 0)]


class Running:
    """A task whose replicas hand over their variables, and wait to be told to succeed."""

    def __init__(self, cluster, folder: Path, inputs=(), outputs=None, at="alice bob", source="", sites=()):
        """`cluster` is a `hanse up`, or the first of `sites`."""
        self.cluster, self.folder, outputs = cluster, folder / unique("task"), outputs or {}
        self.folder.mkdir()
        app = unique("script")
        for server in sites or [cluster]:
            _post(server, "appimage/create", script_app(app))
        tell = "import json, os; print(json.dumps(dict(os.environ)))"
        script = f"""cd {self.folder}; "$HANSE_PYTHON" -S -c '{tell}' > $HANSE_DOMAIN.new
            mv $HANSE_DOMAIN.new $HANSE_DOMAIN; {wait_for(self.folder / "done")}"""
        config = {"sf_input_ids": inputs, "sf_output_ids": list(outputs), "sf_output_uris": list(outputs.values())}
        config |= {"sf_datasource_config": {"alice": {"id": source}}}
        self.name = _post(cluster, "job/create", job(task(app, "a", script, at=at, config=config)))["job_id"]

    def client(self, domain="alice") -> "Client":
        until(lambda: (self.folder / domain).exists() or self.cluster.job(self.name)["finished_at"])
        assert (self.folder / domain).exists(), self.cluster.job(self.name)
        return Client(json.loads((self.folder / domain).read_text()))

    def finish(self, phase="Succeeded"):
        (self.folder / "done").touch()
        return self.cluster.reach(self.name, phase)


def _post(server, route, body):
    answer = server.http("POST", f"/api/v1/{route}", json=body).json()
    assert answer["status"]["code"] == 0, answer
    return answer.get("data")


class Client:
    def __init__(self, env):
        self.env, self.address = env, env["HANSE_DATAMESH"]
        names = ("TRUSTED_CA_FILE", "CLIENT_PRIVATE_KEY_FILE", "CLIENT_CERT_FILE")
        self.authority, self.key, self.certificate = (Path(env[name]).read_bytes() for name in names)

    def channel(self):
        credentials = grpc.ssl_channel_credentials(self.authority, self.key, self.certificate)
        return grpc.secure_channel(self.address, credentials, DIRECT)

    def data(self, verb, id, **fields):
        request = getattr(domaindata_pb2, f"{verb}DomainDataRequest")(domaindata_id=id, **fields)
        with self.channel() as channel:
            return getattr(domaindata_pb2_grpc.DomainDataServiceStub(channel), f"{verb}DomainData")(request, timeout=60)

    def source(self, id="default-data-source"):
        with self.channel() as channel:
            request = source_pb2.QueryDomainDataSourceRequest(datasource_id=id)
            return source_grpc.DomainDataSourceServiceStub(channel).QueryDomainDataSource(request, timeout=60)

    def flight(self):
        keys = {"tls_root_certs": self.authority, "cert_chain": self.certificate, "private_key": self.key}
        return flight.connect(f"grpc+tls://{self.address}", generic_options=DIRECT, **keys)

    def read(self, id, **options) -> pa.Table:
        with self.flight() as client:
            info = client.get_flight_info(command(flightdm_pb2.CommandDomainDataQuery(domaindata_id=id, **options)))
            return client.do_get(info.endpoints[0].ticket).read_all()

    def write(self, id, table: pa.Table, **options) -> None:
        with self.flight() as client:
            info = client.get_flight_info(command(flightdm_pb2.CommandDomainDataUpdate(domaindata_id=id, **options)))
            writer, _ = client.do_put(
                flight.FlightDescriptor.for_command(info.endpoints[0].ticket.ticket), table.schema
            )
            with writer:
                writer.write_table(table, max_chunksize=50_000)


def command(message) -> flight.FlightDescriptor:
    (packed := Any()).Pack(message)
    return flight.FlightDescriptor.for_command(packed.SerializeToString())
