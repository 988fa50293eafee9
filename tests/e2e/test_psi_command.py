"""`hanse psi` and `hanse demo`."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.cluster import HANSE, unique, until


@pytest.fixture
def scratch(tmp_path):
    """An environment whose temporary folder must be empty in the end, with no process left that was given it."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    yield {**os.environ, "TMPDIR": str(folder)}
    for process in psutil.process_iter(["environ", "cmdline"]):
        given = [*(process.info["environ"] or {}).values(), *(process.info["cmdline"] or ())]
        assert not any(str(folder) in text for text in given), process.info["cmdline"]
    assert not list(folder.iterdir())


def test_tables_are_intersected_and_a_refusal_names_the_option_that_helps(cluster):
    table, output = unique("people"), unique("matched")
    for domain, text in {"bob": "a,b\n1,x\n1,x\n2,y\n", "carol": "c,d,v\n1,X,7\n2,z,8\n"}.items():
        cluster.native("PUT", f"tables/{table}/content", domain, content=text)
    command = ["psi", f"bob/{table}:a,b", f"carol/{table}:c,d", "--output", output, "--fold-case"]
    refused = cluster.hanse(*command, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "failed at bob" in refused.stderr
    assert "--duplicates" in refused.stderr
    report = cluster.hanse(*command, "--duplicates", "distinct", "--receiver", "carol").stdout
    assert "built-in engine" in report
    assert report.endswith(f"hanse data show {output} --domain carol\n")
    assert cluster.http("GET", f"/hanse/v1/tables/{output}/content", "carol").text == "c,d,v\n1,X,7\n"
    assert cluster.http("GET", f"/hanse/v1/tables/{output}", "bob").status_code == 404


def test_two_files_of_one_odd_name_are_intersected_in_one_command(tmp_path, scratch):
    texts = {"a/客户 1:2.csv": "id,v\n007,a\n7,b\n", "b/客户 1:2.csv": "ID;w,x\n007;c,c\n8;d,d\n"}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    command = [HANSE, "psi", *(f"{name}:id" for name in texts), "--output", "a"]
    command += ["--layout", "b/客户 1:2.csv:separator=;"]
    subprocess.run(command, cwd=tmp_path, env=scratch, check=True)
    assert {path.name: path.read_text() for path in (tmp_path / "a").iterdir()} == {
        "客户 1:2.csv": texts["a/客户 1:2.csv"],
        "客户 1:2-1-psi.csv": "id,v\n007,a\n",
        "客户 1:2-2-psi.csv": 'ID,"w,x"\n007,"c,c"\n',
    }


def test_sigterm_in_the_middle_of_the_demo_leaves_nothing_behind(scratch):
    with subprocess.Popen([HANSE, "demo"], env=scratch, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        until(lambda: list(Path(scratch["TMPDIR"]).glob("*/domains/*/nodes/*/jobs/*")))
        process.terminate()
        assert (process.wait(), process.stderr.read()) == (143, b"")


def test_the_demo_checks_its_result_and_leaves_nothing_behind(scratch):
    done = subprocess.run([HANSE, "demo"], env=scratch, check=True, capture_output=True, text=True)
    assert "Both results equal the plain intersection" in done.stdout
