"""An attempt's tables on this node: inputs staged before it starts, and outputs found after it succeeded."""

import re
from pathlib import Path

import msgspec

from hanse.agent.authority import Authority
from hanse.agent.refusals import Refusal, refusing
from hanse.model.jobs import Output, Task
from hanse.model.reasons import Code
from hanse.model.tables import StagedInput, StagedOutput, TaskTables

MANIFEST = "tables.json"


def has_tables(task: Task) -> bool:
    return bool(task.inputs or task.outputs)


async def stage(authority: Authority, domain: str, task: Task, folder: Path) -> None:
    inputs = []
    with refusing(Code.START_FAILED):
        folder.mkdir(exist_ok=True)
    for number, table in enumerate(task.inputs):
        if domain in table.domains:
            with refusing(Code.TABLE, public=f'table "{table.name}" cannot be read'):
                (folder / f"input-{number}").mkdir(exist_ok=True)
                path, layout = await authority.stage(table.name, folder / f"input-{number}")
            inputs.append(StagedInput(table.name, table.domains, str(path), layout))
        else:
            inputs.append(StagedInput(table.name, table.domains))
    outputs = [
        StagedOutput(output.name, str(output_path(folder, number, output)))
        for number, output in enumerate(task.outputs)
        if output.domain == domain
    ]
    with refusing(Code.START_FAILED):
        (folder / MANIFEST).write_bytes(msgspec.json.encode(TaskTables(tuple(inputs), tuple(outputs))))


def output_path(folder: Path, number: int, output: Output) -> Path:
    """It ends as the table's own file does, since many writers choose the format by that."""
    suffix = re.search(r"\.[A-Za-z0-9]{1,10}\Z", output.uri)
    return folder / f"output-{number}{suffix[0] if suffix else ''}"


def written_outputs(domain: str, task: Task, folder: Path) -> list[tuple[Output, Path]]:
    written = []
    for number, output in enumerate(task.outputs):
        if output.domain != domain:
            continue
        path = output_path(folder, number, output)
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise Refusal(Code.OUTPUT, f'the app\'s output "{output.name}" is not a regular file')
        if path.exists():
            written.append((output, path))
        elif output.required:
            raise Refusal(
                Code.OUTPUT,
                f'the app succeeded but did not write its output "{output.name}"',
                "have it write each output to the path that the file $HANSE_TABLES gives",
            )
    return written
