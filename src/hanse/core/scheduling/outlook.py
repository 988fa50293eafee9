"""The states of the world in which room can be measured."""

from enum import Enum, auto


class Outlook(Enum):
    """Every sum is kept twice: for now, and for later, when those leaving have left and promises are kept.

    A running seat counts in both, a leaving one only now, and a promised one only later.
    """

    FREE = auto()  # free both now and later, so it can be handed out
    LATER = auto()
    IDLE = auto()  # if nothing ran
    WHOLE = auto()  # if nothing ran and every node were usable


FREE, LATER, IDLE, WHOLE = Outlook.FREE, Outlook.LATER, Outlook.IDLE, Outlook.WHOLE
