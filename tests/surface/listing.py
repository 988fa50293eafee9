"""A listing of the public surface: for each subject, such as a command, the facts that programs may rely on.

A fact that starts with "needs" is a demand on the caller, so it may go but not come. Any other may come but not go.
"""

from pathlib import Path

Listing = dict[str, list[str]]

RECORDED = Path(__file__).parent / "recorded"
_WIDTH = 120


def read(path: Path) -> Listing:
    listing: Listing = {}
    for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else ():
        if line.startswith(" "):
            listing[next(reversed(listing))] += line.strip().removesuffix(";").split("; ")
        elif line and not line.startswith("#"):
            subject, _, facts = line.partition("  ")
            listing[subject] = facts.removesuffix(";").split("; ") if facts else []
    return listing


def write(path: Path, about: str, listing: Listing) -> None:
    """A subject starts a line. Two spaces part it from its facts, which go on in indented lines."""
    lines = [f"# {line}".rstrip() for line in about.splitlines()] + [""]
    for subject, facts in listing.items():
        lines.append(f"{subject} ")
        for fact in facts:
            if len(lines[-1]) + len(fact) + 2 > _WIDTH:
                lines.append("   ")
            lines[-1] += f" {fact};"
        lines[-1] = lines[-1].removesuffix(";")
    path.write_text("".join(f"{line.rstrip()}\n" for line in lines), encoding="utf-8")


def breaks(recorded: Listing, now: Listing) -> list[str]:
    """What would stop a program that was written against `recorded`."""
    found = []
    for subject, facts in recorded.items():
        if subject not in now:
            found.append(f"{subject} is gone")
            continue
        found += [f"{subject} has lost {fact}" for fact in facts if fact not in now[subject] and not _is_demand(fact)]
        found += [f"{subject} now {fact}" for fact in now[subject] if fact not in facts and _is_demand(fact)]
    return found


def additions(recorded: Listing, now: Listing) -> list[str]:
    found = [subject for subject in now if subject not in recorded]
    return found + [f"{s}: {fact}" for s in recorded if s in now for fact in now[s] if fact not in recorded[s]]


def _is_demand(fact: str) -> bool:
    return fact.startswith("needs ")
