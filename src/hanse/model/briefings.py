"""What a site tells its agent about one attempt, for the app to look up."""

from hanse.model.record import Record
from hanse.model.tables import Table


class SourceFacts(Record, frozen=True):
    """Neither its address nor its credentials."""

    kind: str
    title: str = ""
    direct: bool = False  # apps open its files by their paths


class Briefing(Record, frozen=True):
    tables: tuple[Table, ...] = ()  # this domain's inputs
    sources: dict[str, SourceFacts] = {}  # of those, and of its outputs
    configs: dict[str, str] = {}  # that its templates name, and the policy lets it read
