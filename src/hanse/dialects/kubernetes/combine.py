"""Makes one command of a pod's several containers, in the order and with the outcome that a kubelet gives them."""

import re
from collections.abc import Sequence

from hanse.model.errors import HanseError, Problem

Command = tuple[str, ...]

_EXPANSION = 65_536  # variables that refer to each other can double at every step


def with_variables(command: Command, variables: dict[str, str]) -> Command:
    """The agent expands `$(NAME)` with the main container's variables, so another's own are filled in here."""
    values: dict[str, str] = {}
    room = _EXPANSION

    def value_of(reference: re.Match[str]) -> str:
        nonlocal room
        value = values.get(reference[1], reference[0])
        room -= len(value)
        if room < 0:
            raise HanseError(Problem.TOO_LARGE, f"its $(NAME) references expand to more than {_EXPANSION:,} characters")
        return value

    def fill(text: str) -> str:
        return re.sub(r"\$\$|\$\(([^()]*)\)", value_of, text)

    for name, value in variables.items():
        values[name] = fill(value)
    prefix = ("env", "--", *(f"{name}={value}" for name, value in values.items())) if values else ()
    return (*prefix, *map(fill, command))


def combine(first: Sequence[tuple[Command, bool]], together: Sequence[Command]) -> Command:
    """`first` holds the init containers, each with whether it is a sidecar.

    The script refers to the commands' words by position, so none of the user's text is ever read as shell.
    """
    words: list[str] = []

    def refer(command: Command) -> str:
        start = len(words) + 1
        words.extend(command)
        return " ".join(f'"${{{position}}}"' for position in range(start, len(words) + 1))

    lines = [refer(command) + (" &" if sidecar else " || exit") for command, sidecar in first]
    if len(together) == 1:
        lines.append(f"exec {refer(together[0])}")
    else:
        lines += [f'{refer(command)} & hanse_pids="$hanse_pids $!"' for command in together]
        # The containers get SIGTERM themselves; the shell stays, so that they have their grace period.
        lines += [
            "trap '' TERM; hanse_status=0",
            'for pid in $hanse_pids; do wait "$pid"; code=$?; [ "$hanse_status" -ne 0 ] || hanse_status=$code; done',
            'exit "$hanse_status"',
        ]
    return ("/bin/sh", "-c", "\n".join(lines), "pod", *words)
