"""The YAML, TOML and JSON samples in the manual, and the manifests in examples/, are accepted by their readers."""

import json

import msgspec
import pytest
import yaml
from click.testing import CliRunner

from hanse.agent.cause import read_last_words
from hanse.agent.runtimes.kubernetes.template import read_template
from hanse.api.routes.graph import graph_submission
from hanse.apps.psi.request import PsiRequest, psi_job
from hanse.cli.main import hanse
from hanse.model.errors import Problem
from hanse.model.graphs import Graph
from hanse.model.tables import TaskTables
from hanse.simulator.scenario import read_scenario
from tests.docs.pages import PAGES, ROOT, Block, blocks, name

SAMPLES = [block for page in PAGES for block in blocks(page)]
SAMPLES += [Block("yaml", file.read_text(), name(file)) for file in sorted(ROOT.glob("examples/**/*.yaml"))]


def samples(language):
    chosen = [block for block in SAMPLES if block.language == language]
    return pytest.mark.parametrize("sample", chosen, ids=lambda block: block.place)


def accepted(*arguments):
    done = CliRunner().invoke(hanse, [*map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def exactly(text, record):
    """Records pass over fields that they do not know, and a sample must have none."""
    assert set(json.loads(text)) <= {field.encode_name for field in msgspec.structs.fields(record)}
    return msgspec.json.decode(text, type=record)


@samples("yaml")
def test_yaml(sample, tmp_path):
    file = tmp_path / "sample.yaml"
    file.write_text(sample.text)
    first = next(yaml.safe_load_all(sample.text))
    if first.get("kind") == "Simulation":
        assert read_scenario([(sample.place, file.read_bytes())]).domains
    elif "apiVersion" in first:
        assert "is valid" in accepted("apply", "--dry-run", "-f", file)
    elif "spec" in first:
        assert read_template(file)
    else:
        assert list(first) == ["scrape_configs"], "only Prometheus's settings are not hanse's to read"


@samples("toml")
def test_toml(sample, tmp_path):
    (tmp_path / "policy.toml").write_text(sample.text)
    accepted("policy", "--check", tmp_path / "policy.toml")


@samples("json")
def test_json(sample, tmp_path):
    match json.loads(sample.text):
        case {"steps": _}:
            graph_submission(exactly(sample.text, Graph), "alice")
        case {"tables": _}:
            psi_job(exactly(sample.text, PsiRequest), "alice")
        case {"inputs": _}:
            exactly(sample.text, TaskTables)
        case {"message": _} as given:
            (tmp_path / "message").write_text(sample.text)
            assert read_last_words(str(tmp_path / "message"))[0]._asdict() == given
        case {"error": {"code": code, "message": _}}:
            Problem(code)
        case _:
            pytest.fail("say here what reads this sample")
