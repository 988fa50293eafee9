"""The parts of the surface that can be read from the code. Each function's docstring heads its recorded file."""

import ast
import enum
import inspect
import re
import types
import typing
from pathlib import Path

import click
import msgspec

import hanse
from hanse.cli import kinds
from hanse.cli.exit_status import ExitStatus
from hanse.cli.main import hanse as program
from hanse.dialects import manifests
from hanse.dialects.kuscia.methods.index import METHODS
from hanse.home.client_file import ClientFile
from hanse.home.server_files import AgentFile, HubFile, SiteFile
from hanse.home.up_file import UpFile
from hanse.model.runtimes import OPTIONS
from hanse.model.settings import Policy
from hanse.simulator.summary import Summary
from tests.surface.listing import Listing
from tests.surface.schemas import PRIVATE_FIELDS, of_structs

SOURCE = Path(hanse.__file__).parent

# Between hanse's own processes.
PRIVATE_VARIABLES = {"HANSE_ENDING", "HANSE_POD_IP"}
_SERVER_FILES = {"hanse up": UpFile, "hanse hub": HubFile, "hanse site": SiteFile, "hanse agent": AgentFile}


def python() -> Listing:
    """What `import hanse` gives. A number is a parameter's position; one without a number is given by keyword."""
    listing: Listing = {"hanse": ["__version__", *hanse.__all__]}
    waiting = [getattr(hanse, name) for name in hanse.__all__]
    for kind in waiting:  # it grows by the records that fields lead to
        name = kind.__name__
        if issubclass(kind, enum.Enum):
            listing[name] = [f"{member.name}={member.value}" for member in kind]
        elif issubclass(kind, msgspec.Struct):
            fields = msgspec.structs.fields(kind)
            listing[name] = (
                _parameters(kind) if kind is hanse.Step else [f.name for f in fields if f.name not in PRIVATE_FIELDS]
            )
            waiting += [each for each in dict.fromkeys(_records(f.type for f in fields)) if each not in waiting]
        else:
            listing |= _class(kind)
    for name, facts in listing.items():  # the asynchronous client all but repeats the blocking one
        twin = name.removeprefix("Async")
        if twin != name and "." in name and twin in listing and facts[:-1] == listing[twin][:-1]:
            listing[name] = [f"takes what {twin} does", facts[-1]]
    return listing | _flyte()


def _records(annotations):
    for each in annotations:
        if isinstance(each, type) and issubclass(each, msgspec.Struct):
            yield each
        yield from _records(typing.get_args(each))


def _class(kind) -> Listing:
    own = [base for base in kind.__mro__ if base.__module__.startswith("hanse")]
    bases = [f"is {base.__name__}" for base in kind.__mro__[1:-1] if base is not BaseException]
    protocols = [name for name in ("__enter__", "__aenter__") if hasattr(kind, name)]
    source = "".join(inspect.getsource(base.__init__) for base in own if "__init__" in vars(base))
    attributes = dict.fromkeys(re.findall(r"self\.([a-z]\w*)(?:: [^=\n]+)? = ", source))
    listing = {kind.__name__: [*bases, *protocols, *(name for name in attributes if name != "args")]}
    if kind in (hanse.Client, hanse.AsyncClient):  # programs get the others from hanse, and make none
        listing[f"{kind.__name__}.__init__"] = _function(kind.__init__)
    for name, member in ((name, member) for base in own for name, member in vars(base).items() if name[0] != "_"):
        if inspect.isfunction(member):
            listing[f"{kind.__name__}.{name}"] = _function(member)
        else:
            listing[kind.__name__].append(name)
    return listing


def _function(function):
    awaited = "await " * inspect.iscoroutinefunction(function)
    return [*_parameters(function), f"gives {awaited}{_type(inspect.signature(function).return_annotation)}"]


def _parameters(function):
    facts = []
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters, 1):
        if each.kind is each.VAR_KEYWORD:  # Unpack[SomeOptions]
            facts += typing.get_args(each.annotation)[0].__annotations__
            continue
        place = "" if each.kind is each.KEYWORD_ONLY else f"{position} "
        plain = each.default and isinstance(each.default, bool | int | float | str)
        facts.append(f"{place}{each.name}" + (f"={each.default!r}" if plain else ""))
        facts += [f"needs {each.name}"] * (each.default is each.empty)
    return facts


def _type(annotation):
    """The same on every release of Python."""
    if isinstance(annotation, str | typing.ForwardRef):
        return getattr(annotation, "__forward_arg__", annotation)
    origin, parts = typing.get_origin(annotation), [_type(each) for each in typing.get_args(annotation)]
    if origin in (typing.Union, types.UnionType):
        return "|".join(parts)
    name = "None" if annotation in (None, types.NoneType) else (origin or annotation).__name__
    return f"{name}[{', '.join(parts)}]" if parts else name


def _flyte() -> Listing:
    """Read as text, since importing it needs flytekit."""
    tree = ast.parse((SOURCE / "integrations" / "flyte.py").read_text(encoding="utf-8"))
    task = next(node for node in tree.body if getattr(node, "name", "") == "HanseTask")
    given = next(node for node in task.body if getattr(node, "name", "") == "__init__").args
    names = [each.arg for each in given.args[1:]]
    facts = [f"{position} {name}" for position, name in enumerate(names, 1)] + [each.arg for each in given.kwonlyargs]
    return {
        "hanse.integrations.flyte.HanseTask": facts + [f"needs {n}" for n in names[: len(names) - len(given.defaults)]]
    }


def commands() -> Listing:
    """The command line. <1> is the first argument, "=" marks an option with a value, and "..." what may be repeated."""
    listing = dict(_commands("hanse", program))
    listing["exit statuses"] = [f"{status.name.lower()}={status.value}" for status in ExitStatus]
    listing["kinds of get and delete"] = [*kinds.KINDS, *(n for names in kinds._NAMES.values() for n in names.split())]
    listing["kinds of get and delete"] += [name for pair in kinds.KUSCIAS.items() for name in pair]
    return listing


def _commands(line, command):
    facts, defaults = [], _SERVER_FILES.get(line, dict)()
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        if each in arguments:
            name = f"<{arguments.index(each) + 1}>"
            facts.append(name + "..." * (each.nargs != 1))
        else:
            name = max(each.opts, key=len)
            facts += [name + "=" * (not each.is_flag) + "..." * each.multiple, *each.secondary_opts]
            facts += [f"{short} is {name}" for short in each.opts if short != name]
            facts += [f"${each.envvar} is {name}"] * bool(each.envvar)
            default = getattr(defaults, each.name, each.default)
            if default and isinstance(default, str | int | float | tuple):
                facts.append(
                    f"{name} defaults to {','.join(map(str, default)) if isinstance(default, tuple) else default}"
                )
        facts += [f"{name}={choice}" for choice in getattr(each.type, "choices", ())]
        facts += [f"needs {name}"] * each.required
    yield line, facts
    if isinstance(command, click.Group):
        for name in command.list_commands(context := click.Context(command)):
            yield from _commands(f"{line} {name}", command.get_command(context, name))


def settings() -> Listing:
    """What people write for hanse, and what it writes for their programs. A name that ends in "_" is a prefix."""
    given = {"policy.toml": Policy, **{f"--node runtime={name}": options for name, options in OPTIONS.items()}}
    printed = {"client.json": ClientFile, "hanse simulate -o json": Summary}
    text = "".join(path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.py"))
    variables = sorted(set(re.findall(r"\bHANSE_[A-Z_]+", text)) - PRIVATE_VARIABLES)
    types = of_structs(given, printed)
    del types["type Reason"], types["type Code"]  # the native API's listing has them
    return {"environment variables": variables} | types


def dialects() -> Listing:
    """The other systems' manifests and calls that hanse takes. Their fields are those systems' own."""
    listing: Listing = {}
    for (group, name), kind in manifests._kinds().items():
        for version in kind.versions:
            listing.setdefault(f"{group}/{version}", []).append(name)
    return listing | {"KusciaAPI": sorted(METHODS)}
