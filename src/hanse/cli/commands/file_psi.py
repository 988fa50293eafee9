"""Intersects files on a temporary cluster, in which each file is the table of a domain of its own."""

import re
import shlex
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import click

from hanse.cli.client.http import Client, Endpoints
from hanse.cli.client.intersection import follow, submit
from hanse.cli.client.tables import add_table, download_table
from hanse.cli.commands.data import add_data
from hanse.cli.display.terminal import warn
from hanse.cli.servers.temporary import temporary_cluster
from hanse.model.errors import HanseError, invalid
from hanse.model.tables import Layout

_RESULT = "result"
# The options of `hanse data add` that say how a file is read.
_LAYOUT = {
    option.opts[0].removeprefix("--"): option
    for option in add_data.params
    if isinstance(option, click.Option) and option.name in Layout.__struct_fields__
}


class KeyedFile(NamedTuple):
    path: Path
    keys: tuple[str, ...]


def intersect_files(
    files: Sequence[KeyedFile],
    folder: Path,
    receivers: Sequence[str],
    options: Mapping[str, object],
    layouts: Sequence[str] = (),
    name: str = "psi",
) -> list[Path]:
    """Returns the files that it wrote. `receivers` are paths of inputs, and `options` a PsiRequest's other fields."""
    domains = domains_for([file.path for file in files])
    receiving = [domains[_position(receiver, files)] for receiver in receivers]
    readings = layouts_for([file.path for file in files], layouts)
    targets = dict(zip(domains, result_paths([file.path for file in files], folder), strict=True))
    _check_writable(folder)
    tables = [
        {"domain": domain, "table": _table_name(file.path), "keys": file.keys}
        for domain, file in zip(domains, files, strict=True)
    ]
    with unwinding_on_signals(), temporary_cluster(domains) as home:
        endpoints = Endpoints.read(home)
        for domain, file, reading in zip(domains, files, readings, strict=True):
            try:
                added = add_table(endpoints.site(domain), _table_name(file.path), file.path.absolute(), **reading)
            except HanseError as error:
                raise HanseError(error.problem, about(file.path, error.message)) from None
            for warning in added.found.warnings:
                warn(about(file.path, warning))
        request = {**options, "tables": tables, "output": _RESULT, "receivers": receiving}
        follow(submit(endpoints.site(), request, name), lasting=False)
        written = {domain: path for domain, path in targets.items() if domain in receiving or not receiving}
        folder.mkdir(parents=True, exist_ok=True)
        for domain, path in written.items():
            _download(endpoints.site(domain), path)
    return list(written.values())


def layouts_for(paths: Sequence[Path], texts: Sequence[str]) -> list[dict[str, object]]:
    """From each `FILE:OPTION[=VALUE]`. An option is for one file, since a wrong encoding would spoil another."""
    layouts: list[dict[str, object]] = [{} for _ in paths]
    for text in texts:
        found = re.fullmatch(rf"(.+?):({'|'.join(_LAYOUT)})(?:=(.+))?", text, re.DOTALL)
        if not found:
            raise click.UsageError(f"--layout {text!r} is not FILE:OPTION[=VALUE] with one of: {', '.join(_LAYOUT)}.")
        place, key, value = found.groups()
        option = _LAYOUT[key]
        if option.is_flag == bool(value):
            raise click.UsageError(f"--layout {text!r} is written {_spelt(Path(place), key)}.")
        chosen = [
            layout for path, layout in zip(paths, layouts, strict=True) if Path(place).exists() and path.samefile(place)
        ]
        if not chosen:
            raise click.UsageError(f"--layout {text!r} is for none of the files ({', '.join(map(str, paths))}).")
        for layout in chosen:
            layout[str(option.name)] = option.is_flag or option.type.convert(value, option, None)
    return layouts


def about(path: Path, message: str) -> str:
    """A site's words on a file. They name options of `hanse data add`, which are spelt differently here."""
    named = [f"--{key} is --layout {_spelt(path, key)}" for key in _LAYOUT if f" --{key}" in message]
    return f"{path}: {message}" + (f"\nWith hanse psi, {', and '.join(named)}" if named else "")


def _spelt(path: Path, key: str) -> str:
    return shlex.quote(f"{path}:{key}{'' if _LAYOUT[key].is_flag else '=VALUE'}")


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem[:50]


def _told_apart(names: Sequence[str]) -> list[str]:
    """Numbers them all if any two are the same, even only to a file system that ignores case."""
    if len({name.casefold() for name in names}) == len(names):
        return list(names)
    return [f"{name}-{number}" for number, name in enumerate(names, 1)]


def domains_for(paths: Sequence[Path]) -> list[str]:
    """Named after the files, so that the report and any failure say which file they mean."""
    slugs = [re.sub("[^a-z0-9]+", "-", _stem(path).lower())[:30].strip("-") for path in paths]
    return _told_apart([slug if slug not in ("", "hub") else "file" for slug in slugs])


def _table_name(path: Path) -> str:
    name = re.sub("[^A-Za-z0-9.]+", "-", path.name)[:100].strip("-.")
    return name if name and name.lower() not in (_RESULT, f"{_RESULT}.csv") else "input"


def result_paths(inputs: Sequence[Path], folder: Path) -> list[Path]:
    """`a.csv` gives `a-psi.csv`. A rerun replaces its results, but no result takes the place of an input."""
    results = []
    for stem in _told_apart([_stem(path) for path in inputs]):
        result = folder / f"{stem}-psi.csv"
        while result in results or (result.exists() and any(map(result.samefile, inputs))):
            result = result.with_stem(f"{result.stem}-psi")
        results.append(result)
    return results


def _position(receiver: str, files: Sequence[KeyedFile]) -> int:
    for position, file in enumerate(files):
        if Path(receiver).exists() and file.path.samefile(receiver):
            return position
    raise invalid(f"--receiver {receiver} is not one of the files ({', '.join(str(file.path) for file in files)})")


def _check_writable(folder: Path) -> None:
    """Before the work, not after it."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise invalid(f"--output names the folder for the results, but {nearest} is a file")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise invalid(f"cannot write to {folder}: {error.strerror}") from None


def _download(client: Client, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".hanse-") as scratch:
        draft = Path(scratch, "result")
        with draft.open("wb") as file:
            file.writelines(download_table(client, _RESULT))
        draft.replace(path)


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """The first signal runs the clean-up, and later ones cannot cut it short."""
    wanted = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: handler for number in wanted if (handler := signal.getsignal(number)) is not signal.SIG_IGN}

    def unwind(number: int, frame: FrameType | None) -> None:
        for each in handlers:
            signal.signal(each, lambda *_: None)
        raise SystemExit(128 + number)

    for number in handlers:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
