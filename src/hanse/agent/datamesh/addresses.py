"""Puts real addresses in place of Kuscia's names, for an app whose network does not have those."""

from msgspec.structs import replace

from hanse.model.apps import Program

DATAMESH, KUSCIA_API = "datamesh:8071", "kusciaapi:8083"
_REPORTERS = ("http://reporter.master.svc/report/progress", "http://reporter/report/progress")
_SECRETFLOW = "secretflow.kuscia.entry"  # has the name built in, and takes another only by a flag


def with_reporter(program: Program) -> Program:
    return _in_templates(program, dict.fromkeys(_REPORTERS, "{{.HANSE_PROGRESS_URL}}"))


def with_datamesh(program: Program, address: str) -> Program:
    flag = f"--datamesh_addr={address}"

    def moved(words: tuple[str, ...]) -> tuple[str, ...]:
        spelt: list[str] = []
        for word in words:
            spelt.append(word.replace(DATAMESH, address).replace(f"-m {_SECRETFLOW} ", f"-m {_SECRETFLOW} {flag} "))
            spelt += [flag] * (word == _SECRETFLOW)
        return tuple(spelt)

    program = replace(program, command=moved(program.command), args=moved(program.args))
    return _in_templates(program, {DATAMESH: address, KUSCIA_API: address})


def _in_templates(program: Program, changes: dict[str, str]) -> Program:
    configs = program.configs
    for old, new in changes.items():
        configs = tuple(replace(config, template=config.template.replace(old, new)) for config in configs)
    return replace(program, configs=configs)
