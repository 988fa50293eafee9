"""Real PostgreSQL, MariaDB and S3 servers on loopback, which scripts/real/sources.sh installs."""

import datetime
import ipaddress
import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hanse.model.tables import Credentials, Source

USER, PASSWORD = "hanse_ann", "s3cr3t'pa ss%wörd"
S3_SECRET = "s3cr3t/of+the+bucket"
_FOLDERS = [Path(__file__).parents[3] / ".cache/seaweedfs/bin", "/usr/sbin", *Path("/usr/lib/postgresql").glob("*/bin")]


@dataclass(frozen=True)
class Server:
    source: Source
    credentials: Credentials
    run: Callable[..., list]  # SQL as the owner; for S3, a method of boto3's client and its arguments
    certificate: Path | None = None


def _program(name: str) -> str:
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, _FOLDERS)]))
    if not found:
        pytest.fail(f"{name} is missing: run scripts/real/sources.sh")
    return found


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class _Home:
    """A server's folder. As root, its programs run as nobody: PostgreSQL insists."""

    def __init__(self, stack: ExitStack) -> None:
        self.path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hanse-source-")))
        self._stack = stack
        self._log = stack.enter_context((self.path / "log").open("wb"))
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._give(self.path)

    def _give(self, path: Path) -> Path:
        if self._user:
            os.chown(path, self._user.pw_uid, self._user.pw_gid)
        return path

    def write(self, name: str, content: bytes) -> Path:
        (self.path / name).write_bytes(content)
        (self.path / name).chmod(0o600)
        return self._give(self.path / name)

    def start(self, program: str, *arguments: str, as_nobody: bool = True) -> subprocess.Popen:
        user = self._user if as_nobody else None
        process = subprocess.Popen(
            [_program(program), *arguments],
            cwd=self.path,
            env={"PATH": os.environ["PATH"], "HOME": str(self.path)},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            user=user and user.pw_uid,
            group=user and user.pw_gid,
        )
        self._stack.callback(_end, process)
        return process

    def run(self, program: str, *arguments: str) -> None:
        assert self.start(program, *arguments).wait() == 0, (self.path / "log").read_text()

    def wait(self, process: subprocess.Popen, attempt: Callable[[], object]) -> None:
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(Exception):
                attempt()
                return
            time.sleep(0.2)
        pytest.fail(f"{process.args[0]} did not start:\n{(self.path / 'log').read_text()[-3000:]}")

    def certify(self) -> tuple[Path, Path]:
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        name = x509.Name.from_rfc4514_string("CN=database")
        day = datetime.timedelta(days=1)
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return self.write("tls.crt", certificate.public_bytes(pem)), self.write("tls.key", secret)


def _end(process: subprocess.Popen) -> None:
    process.terminate()
    try:
        process.wait(5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextmanager
def postgresql() -> Iterator[Server]:
    import psycopg

    with ExitStack() as stack:
        home, (port,) = _Home(stack), _free_ports(1)
        password = home.write("password", PASSWORD.encode())
        certificate, key = home.certify()
        home.run("initdb", "db", "-N", "-U", USER, f"--pwfile={password}", "-A", "scram-sha-256", "-E", "UTF8")
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": port,
            "unix_socket_directories": "",
            "fsync": "off",
            "ssl": "on",
            "ssl_cert_file": certificate,
            "ssl_key_file": key,
            # Settings under which values would be spelled in another way.
            "DateStyle": "German",
            "TimeZone": "Asia/Shanghai",
        }
        process = home.start("postgres", "-D", "db", *(f"--{name}={value}" for name, value in settings.items()))

        def run(sql: str) -> list:
            with psycopg.connect(host="127.0.0.1", port=port, dbname="postgres", user=USER, password=PASSWORD) as link:
                cursor = link.execute(sql)
                return cursor.fetchall() if cursor.description else []

        home.wait(process, lambda: run("SELECT 1"))
        source = Source("postgresql", "postgresql", f"postgresql://127.0.0.1:{port}/postgres")
        yield Server(source, Credentials(USER, PASSWORD), run, certificate)


@contextmanager
def mariadb() -> Iterator[Server]:
    import pymysql

    with ExitStack() as stack:
        home, (port,) = _Home(stack), _free_ports(1)
        certificate, key = home.certify()
        files = ("--no-defaults", f"--datadir={home.path}/db", "--innodb-log-file-size=8M")
        home.run("mariadb-install-db", *files, "--skip-test-db", "--skip-name-resolve", "--force")
        secret = PASSWORD.replace("'", "''")
        setup = f"SET NAMES utf8mb4;\nCREATE DATABASE db;\nGRANT ALL ON db.* TO {USER} IDENTIFIED BY '{secret}';\n"
        process = home.start(
            "mariadbd",
            *files,
            "--bind-address=127.0.0.1",
            f"--port={port}",
            f"--socket={home.path}/socket",
            f"--init-file={home.write('setup.sql', setup.encode())}",
            f"--ssl-cert={certificate}",
            f"--ssl-key={key}",
            "--skip-name-resolve",
            "--default-time-zone=+08:00",
        )

        def run(sql: str) -> list:
            link = pymysql.connect(
                host="127.0.0.1", port=port, database="db", user=USER, password=PASSWORD.encode(), autocommit=True
            )
            with closing(link), link.cursor() as cursor:
                cursor.execute(sql)
                return list(cursor.fetchall())

        home.wait(process, lambda: run("SELECT 1"))
        yield Server(
            Source("mysql", "mysql", f"mysql://127.0.0.1:{port}/db"), Credentials(USER, PASSWORD), run, certificate
        )


@contextmanager
def seaweedfs() -> Iterator[Server]:
    import boto3
    from botocore.config import Config

    with ExitStack() as stack:
        home = _Home(stack)
        names = [f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]
        ports = dict(zip(names, _free_ports(len(names)), strict=True))
        keys = [{"accessKey": USER, "secretKey": S3_SECRET}]
        identities = {
            "identities": [{"name": USER, "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}]
        }
        process = home.start(
            "weed",
            f"-logdir={home.path}",
            "server",
            "-s3",
            f"-dir={home.path}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=64",
            "-volume.minFreeSpace=10MiB",
            "-volume.preStopSeconds=0",
            "-s3.port.iceberg=0",
            f"-s3.config={home.write('s3.json', json.dumps(identities).encode())}",
            f"-s3.localSocket={home.path}/s3.sock",
            f"-filer.localSocket={home.path}/filer.sock",
            *(f"-{name}={port}" for name, port in ports.items()),
            as_nobody=False,
        )
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        config = Config(proxies={}, retries={"total_max_attempts": 1}, defaults_mode="legacy")
        client = boto3.Session(USER, S3_SECRET, region_name="us-east-1").client(
            "s3", endpoint_url=endpoint, config=config
        )

        def run(method: str, **arguments):
            return getattr(client, method)(Bucket="bucket", **arguments)

        home.wait(process, lambda: run("create_bucket"))
        home.wait(process, lambda: run("put_object", Key="outside.csv", Body=b"id\n1\n" * 100))
        yield Server(Source("s3", "s3", "s3://bucket/team", endpoint), Credentials(USER, S3_SECRET), run)


@pytest.fixture(scope="session")
def servers() -> Iterator[Callable[[str], Server]]:
    """Starts each kind when it is first asked for."""
    starters, started = {"postgresql": postgresql, "mysql": mariadb, "s3": seaweedfs}, {}
    with ExitStack() as stack:

        def server(kind: str) -> Server:
            if kind not in started:
                started[kind] = stack.enter_context(starters[kind]())
            return started[kind]

        yield server
