import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.cluster import Cluster

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    """No test sees the home or the engines of whoever runs it, nor depends on what the host can enforce."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HANSE_HOME", str(tmp_path_factory.mktemp("no-home")))
        patch.setenv("HANSE_ENGINES", str(tmp_path_factory.mktemp("no-engines")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("no-config")))
        patch.setenv("HANSE_BWRAP", "off")
        patch.setenv("HANSE_CGROUP", "off")
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of reported cases and other projects' files, which lies beside the project."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "cases").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared is not here")
    return folder


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, _own_folders):
    """Shared by many tests, so they use names of their own and leave nothing running."""
    running = Cluster(tmp_path_factory.mktemp("home"), "--domains", "alice,bob,carol", "--cpu", "8", "--memory", "16Gi")
    yield running
    running.close()


@pytest.fixture
def own_cluster(tmp_path_factory):
    """`own_cluster(*flags, env=None)` starts one for this test alone."""
    started = []

    def start(*flags, env=None):
        started.append(Cluster(tmp_path_factory.mktemp("home"), *flags, env=env))
        return started[-1]

    yield start
    for running in started:
        running.close()


@pytest.fixture(scope="session")
def postgres():
    from tests.tables.sources.servers import postgresql

    with postgresql() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """Of an empty store."""
    from tests.store.postgres import empty_store

    return empty_store(postgres)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def backend(request, tmp_path):
    """`backend()` reaches one hub store, in each database in turn."""
    from hanse.store.postgres import Postgres
    from hanse.store.sqlite import SqliteFile
    from tests.store.postgres import await_no_leader

    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    opened = []

    def reach():
        if url:
            await_no_leader(url)
        opened.append(Postgres(url) if url else SqliteFile(tmp_path / "store.db", "hub"))
        return opened[-1]

    yield reach
    for one in opened:
        one.close()
