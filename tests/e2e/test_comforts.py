"""Watching, completion and contexts, through the installed command."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest

from tests.cluster import HANSE, unique, until
from tests.e2e.jobs import act, gated, submit

pytestmark = pytest.mark.long


@contextlib.contextmanager
def watching(cluster, *arguments):
    command = [HANSE, "get", *arguments, "--watch"]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield iter(process.stdout.readline, "")
        finally:
            process.kill()


def test_a_watch_shows_each_phase_through_a_restart_of_the_hub_and_the_site(own_cluster, tmp_path):
    cluster = own_cluster("--domains", "alice")
    submit(cluster, gated(tmp_path / "go"), name="held", suspended=True)
    with watching(cluster, "job", "held") as table, watching(cluster, "jobs", "-o", "json") as objects:
        assert next(table).split()[:2] == ["NAME", "PHASE"]
        assert next(table).split()[:2] == ["held", "Suspended"]
        assert json.loads(next(objects))["phase"] == "Suspended"
        cluster.stop()
        cluster.start()
        submit(cluster, "true", name="other", suspended=True)
        act(cluster, "resume", "held")

        def read_until(phase):
            while (row := next(table).split()[:2]) != ["held", phase]:
                assert row[0] == "held"

        read_until("Running")
        (tmp_path / "go").touch()
        read_until("Succeeded")
        cluster.hanse("delete", "job", "held")
        read_until("Deleted")
        assert any(json.loads(line)["name"] == "other" for line in objects)


def test_nodes_are_shown_again_when_they_change(own_cluster):
    cluster = own_cluster("--domains", "alice")
    with watching(cluster, "nodes") as table:
        assert [next(table).split()[1] for _ in range(2)] == ["STATE", "Ready"]
        cluster.hanse("drain", "node-1")
        assert next(table).split()[1] == "Ready,Drained"


def test_bash_completes_commands_kinds_options_and_names(cluster):
    name = submit(cluster, "true", name=unique("completed"), suspended=True)
    env = {**cluster.env, "PATH": f"{Path(HANSE).parent}:{cluster.env['PATH']}"}

    def offered(line):
        script = f"""eval "$(hanse completion bash)"; COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}
            _hanse_completion hanse; echo "${{COMPREPLY[@]}}" """
        return subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True).stdout.split()

    assert offered("hanse app") == ["apply", "approve"]
    assert offered("hanse get no") == ["nodes"]
    assert until(lambda: offered("hanse drain n")) == ["node-1"]
    assert offered("hanse get jobs --wa") == ["--watch"]
    for line in ("hanse why completed", "hanse delete job completed"):
        assert until(lambda line=line: offered(line)) == [name]  # a slow server offers nothing
    assert offered("hanse --home /nowhere why completed") == []
    cluster.hanse("delete", "job", name)


def test_contexts_switch_between_homes_and_domains(cluster, tmp_path):
    env = {key: value for key, value in cluster.env.items() if key != "HANSE_HOME"}
    env |= {"XDG_CONFIG_HOME": str(tmp_path), "HOME": str(tmp_path)}

    def hanse(*arguments):
        done = subprocess.run([HANSE, *map(str, arguments)], env=env, capture_output=True, text=True)
        return done.stdout + done.stderr

    def domain(*flags):
        return json.loads(hanse("get", "node", "node-1", "-o", "json", *flags))["domain"]

    hanse("context", "add", "bank", cluster.home, "--domain", "bob")
    hanse("context", "add", "clinic", cluster.home / "client.json", "--domain", "carol")
    assert "is not set up in" in hanse("get", "nodes")
    hanse("context", "use", "bank")
    assert [domain(), domain("--context", "clinic"), domain("--domain", "alice")] == ["bob", "carol", "alice"]
    assert hanse("context", "list").splitlines()[1].split()[:3] == ["bank", "yes", "bob"]
    assert "takes no --context" in hanse("--context", "bank", "up")
    refusal = hanse("context", "add", "wrong", cluster.home / "up.json")
    assert "up.json is damaged" in refusal
    assert "hanse up" not in refusal
    hanse("context", "delete", "clinic")
    assert not list(tmp_path.rglob("client.json"))
    assert "no context 'clinic'" in hanse("get", "nodes", "--context", "clinic")
