import asyncio
import contextlib
import inspect
import pickle
import socket
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import hanse
from tests.cluster import Cluster, unique, until
from tests.deployment import Deployment
from tests.e2e.kuscia_client import wait_for
from tests.e2e.sql_project import OPEN, QUERY, Intra, csv_of, plainly, set_up

long = pytest.mark.long
SMALL = {"cpu": 0.01}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    running = Cluster(tmp_path_factory.mktemp("home"), "--cpu", "8", "--memory", "16Gi")
    yield running
    running.close()


@pytest.fixture
def alice(world):
    with hanse.Client(home=world.home) as client:
        yield client


def batch_job(command, **metadata):
    container = {"name": "main", "image": "busybox", "command": command, "resources": {"requests": {"cpu": "10m"}}}
    spec = {"template": {"spec": {"containers": [container], "restartPolicy": "Never"}}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def test_importing_hanse_loads_nothing_until_a_name_is_used():
    code = "import hanse, sys; assert 'httpx' not in sys.modules; hanse.Client; assert 'pyarrow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(getattr(hanse, name) for name in hanse.__all__)


@pytest.mark.parametrize(("blocking", "waiting"), [(hanse.Client, hanse.AsyncClient), (hanse.Job, hanse.AsyncJob)])
def test_both_clients_have_the_same_methods(blocking, waiting):
    def methods(kind):
        return {name: inspect.signature(each).parameters for name, each in vars(kind).items() if name[0] != "_"}

    assert methods(blocking) == methods(waiting)


def test_what_is_raised_goes_by_its_public_name():
    error = pickle.loads(pickle.dumps(hanse.WaitTimeout("still queued")))
    assert traceback.format_exception_only(error) == ["hanse.WaitTimeout: still queued\n"]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda client, folder: client.submit(folder / "job.yaml"), r"job\.yaml is not a file"),
        (lambda client, folder: client.add_table("t", folder), "is not a file"),
        (lambda client, folder: client.job(".").why(), "is not a name"),
    ],
)
def test_a_wrong_file_or_name_is_refused_before_anything_is_sent(tmp_path, call, said):
    with hanse.Client(url="no-url", token="t") as client, pytest.raises(hanse.HanseError, match=said):
        call(client, tmp_path)


def test_a_wrong_place_is_named(tmp_path):
    with pytest.raises(hanse.HanseError, match=r"no client\.json"):
        hanse.Client(home=tmp_path)
    with pytest.raises(hanse.HanseError, match="home is empty"):
        hanse.Client(home="")
    with pytest.raises(hanse.HanseError, match="is not a URL"):
        hanse.Client(url="alice", token="t").tables()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(hanse.HanseError, match="cannot be reached") as raised:
            hanse.Client(url=f"http://127.0.0.1:{closed.getsockname()[1]}", token="t", patience=0).tables()
    assert raised.value.problem is hanse.Problem.UNAVAILABLE


@long
def test_a_command_is_followed_to_its_end(alice, tmp_path):
    job = alice.run(["sh", "-c", f"echo $WORD; {wait_for(tmp_path / 'go')}; echo bye"], env={"WORD": "héllo"}, **SMALL)
    lines, states = job.follow_logs(), job.watch()
    assert next(lines) == "héllo"
    assert any(state.phase is hanse.Phase.RUNNING for state in states)
    with pytest.raises(TimeoutError, match=job.name):
        job.wait(0)
    assert job.name in [each.name for each in alice.jobs(phase=hanse.Phase.RUNNING)]
    (tmp_path / "go").touch()
    assert list(lines) == ["bye"]
    assert list(states)[-1].phase == job.wait().phase == "Succeeded"
    assert job.logs(tail=1) == "bye\n"


@long
def test_a_watch_shows_nothing_that_happens_after_its_token_is_revoked(world, alice):
    alice.run(["true"], suspended=True, **SMALL)
    token = world.native("PUT", "tokens/vera", json={"role": "viewer"})["token"]
    with hanse.Client(url=world.client["domains"]["alice"]["url"], token=token) as vera:
        next(events := vera.watch())
        world.native("DELETE", "tokens/vera")
        later = alice.run(["true"], suspended=True, **SMALL)
        with pytest.raises(hanse.HanseError, match="revoked"):
            any(event.job.name == later.name for event in events)


@long
def test_failures_raise_with_the_reason(alice):
    job = alice.run([sys.executable, "-c", "{}['id']"], **SMALL)
    with pytest.raises(hanse.JobFailed, match="KeyError: 'id'") as raised:
        job.wait()
    assert (raised.value.reason.code, raised.value.reason.party) == ("AppError", "alice")
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert job.wait(check=False).phase == "Failed"

    held = alice.run(["true"], suspended=True, namespace="team", **SMALL)

    def timeout_message():
        with pytest.raises(hanse.WaitTimeout) as timeout:
            held.wait(0.01)
        return str(timeout.value)

    until(lambda: "suspended" in timeout_message())  # a slow site gives another message
    assert str(alice.job(held.status()).why()).startswith(held.name)
    states = held.watch()
    assert next(states).phase == "Suspended"
    held.delete()
    assert list(states)[-1].phase == "Cancelled"
    with pytest.raises(hanse.HanseError, match="nowhere"):
        alice.run(["true"], queue="nowhere")
    with pytest.raises(hanse.HanseError, match="unknown field `cpus`"):
        alice.run(["true"], cpus=1)


@long
def test_a_graph_hands_a_table_from_step_to_step(alice):
    first, second = unique("table"), unique("table")
    prelude = "import json, os, pathlib; t = json.load(open(os.environ['HANSE_TABLES'])); "
    write = prelude + "pathlib.Path(t['outputs'][0]['path']).write_text(%s)"
    doubled = "'n\\n' + str(2 * int(open(t['inputs'][0]['path']).read().split()[1]))"
    steps = [
        hanse.Step("double", [sys.executable, "-c", write % doubled], after=["make"], inputs=[first], outputs=[second]),
        hanse.Step("make", [sys.executable, "-c", write % "'n\\n21\\n'"], outputs=[first]),
        hanse.Step("extra", ["false"], tolerable=True),
    ]
    alice.run_graph(steps).wait()
    assert alice.table(second, types={"n": "int64"}).to_pydict() == {"n": [42]}
    for step, said in [
        (hanse.Step("a", ["true"], after=["a"]), "cycle|itself"),
        (hanse.Step("a"), "a command or an app"),
        (hanse.Step("a", ["true"], outputs=["bob/t"]), "not one of its parties"),
    ]:
        with pytest.raises(hanse.HanseError, match=said):
            alice.run_graph([step])


@long
@pytest.mark.filterwarnings("ignore::hanse.HanseWarning")
def test_manifests(alice):
    assert alice.submit(batch_job(["true"], generateName="made-")).wait().kind == "Job.batch"
    two = [batch_job(["true"], generateName="twin-")] * 2
    with pytest.raises(hanse.HanseError, match="hold 2; nothing was applied"):
        alice.submit(two)
    names = [each.name for each in alice.apply(two, key="twins")]
    assert len(set(names)) == 2
    assert [each.name for each in alice.apply(two, key="twins")] == names


@long
@pytest.mark.parametrize(
    "columns",
    [{"id": ["007", "", None, 'a,"b"\nc', "NA"], "n": ["1", "2", "3", "4", None]}, {"id": ["1", "", "x"]}],
)
def test_a_table_comes_back_as_it_went(alice, columns):
    alice.add_table(name := unique("table"), pa.table(columns))
    assert alice.table(name).to_pydict() == columns
    with pytest.raises(hanse.HanseError, match="column 'id' cannot be read as int64"):
        alice.table(name, types={"id": "int64"})
    alice.delete_table(name)
    assert name not in [each.name for each in alice.tables()]


@long
def test_rows_keep_the_columns_that_the_first_lacks(alice):
    alice.add_table(name := unique("table"), [{"id": "1"}, {"id": "2", "city": "Lübeck"}])
    assert alice.table(name).to_pydict() == {"id": ["1", "2"], "city": [None, "Lübeck"]}


@long
def test_psi_and_many_jobs_from_one_event_loop(world, tmp_path):
    (file := tmp_path / "clients.csv").write_bytes(b"\xef\xbb\xbfuser;spent\r\n002;5\r\n003;6\r\n009;7\r\n")
    site = world.client["domains"]["bob"]

    async def main():
        async with (
            hanse.AsyncClient(home=world.home) as alice,
            hanse.AsyncClient(url=site["url"], token=site["token"]) as bob,
        ):
            await alice.add_table("users", {"id": ["001", "002", "003"]})
            await bob.add_table("clients", file)
            rows = await bob.psi({"alice/users": "id", "bob/clients": "user"}, "both", types={"spent": pa.int64()})
            assert rows.to_pydict() == {"user": ["002", "003"], "spent": [5, 6]}
            assert (await alice.table("both"))["id"].to_pylist() == ["002", "003"]
            with pytest.raises(hanse.JobFailed, match='no column "nope"'):
                await alice.psi({"alice/users": "nope", "bob/clients": "user"}, "none")

            jobs = await asyncio.gather(*(alice.run(["echo", str(n)], **SMALL) for n in range(10)))
            await asyncio.gather(*(job.wait() for job in jobs))
            assert [await job.logs() for job in jobs] == [f"{n}\n" for n in range(10)]
            with hanse.Client(home=world.home) as blocking:  # as in a notebook
                assert [view.phase for view in blocking.job(jobs[0].name).watch()] == ["Succeeded"]

    asyncio.run(main())


@long
def test_a_joint_query_gives_typed_columns(world, alice):
    for domain, table in (("alice", "ta"), ("bob", "tb")):
        world.native("PUT", f"tables/people-{table}/content", domain, content=csv_of(table))
    with pytest.raises(hanse.HanseError, match="name the project"):
        alice.sql(QUERY)
    set_up(*(Intra(domain, entry) for domain, entry in world.client["domains"].items()), OPEN)
    with pytest.warns(hanse.HanseWarning, match="fewer than 4 rows") as warned:
        result = alice.sql(QUERY)
    assert warned[0].filename == __file__
    assert result.schema.types == [pa.int64(), pa.int64(), pa.float64(), pa.float64()]
    assert sorted(tuple(row.values()) for row in result.to_pylist()) == plainly(QUERY)
    with pytest.raises(hanse.HanseError, match="nope"):
        alice.sql("SELECT nope FROM ta")
    with pytest.raises(hanse.HanseError) as raised:
        alice.sql(QUERY, project="other")
    assert raised.value.problem is hanse.Problem.NOT_FOUND


@contextlib.contextmanager
def losing_the_first_reply(url):
    """A relay that hangs up once, when the server begins to answer."""
    lost = []

    def copy(source, sink, is_reply):
        with contextlib.suppress(OSError):
            while data := source.recv(65_536):
                if is_reply and not lost:
                    lost.append(data)
                    break
                sink.sendall(data)
        for each in (source, sink):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with contextlib.suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        with contextlib.suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)
    assert lost[0].startswith(b"HTTP/1.1 20")


@long
@pytest.mark.filterwarnings("ignore::hanse.HanseWarning")
@pytest.mark.parametrize(
    "submit",
    [
        lambda client, namespace: client.run(["true"], namespace=namespace, **SMALL),
        lambda client, namespace: client.run(["true"], namespace=namespace, name="named", **SMALL),
        lambda client, namespace: client.run_graph([hanse.Step("a", ["true"])], namespace=namespace),
        lambda client, namespace: client.submit(batch_job(["true"], generateName="m-", namespace=namespace)),
    ],
)
def test_a_submission_whose_reply_is_lost_makes_one_job(world, alice, submit):
    site, namespace = world.client["domains"]["alice"], unique("space")
    with losing_the_first_reply(site["url"]) as url, hanse.Client(url=url, token=site["token"]) as client:
        done = submit(client, namespace).wait()
    assert [each.id for each in alice.jobs(namespace=namespace)] == [done.id]


@long
def test_a_key_makes_one_job_among_rivals_and_across_a_restart(world, alice):
    steps = [hanse.Step("a", ["true"], outputs=[unique("table")])]  # a table makes the hub ask the site first

    def submit(_=None, **more):
        return alice.run_graph(steps, key="nightly", suspended=True, **more).name

    events = alice.watch()
    with ThreadPoolExecutor(6) as pool:
        (name,) = set(pool.map(submit, range(6)))
    assert any(event.job.name == name for event in events)
    world.kill("hub", "alice")
    assert submit() == name
    with pytest.raises(hanse.HanseError, match="already exists"):
        submit(priority=1)
    alice.job(name).cancel("enough")
    assert any((event.job.name, event.job.phase) == (name, "Cancelled") for event in events)
    events.close()


@long
def test_a_site_with_tls_that_distrusts_its_hub_takes_a_repeat_too(tmp_path):
    with Deployment(tmp_path) as deployment:
        site = deployment.site(deployment.hub(), "alice", "--tls", "on")
        with hanse.Client(home=site.home) as client:
            steps = [hanse.Step("a", ["true"], cpu=0.01), hanse.Step("b", ["true"], cpu=0.01, after=["a"])]
            first = client.run_graph(steps, key="once")
            assert client.run_graph(steps, key="once").wait().name == first.name
            assert client.run_graph(steps, key="once").name == first.name
            assert len(list(client.jobs())) == 1
        with pytest.raises(hanse.HanseError, match="is not trusted"):
            hanse.Client(url=site.url, token="t").tables()
