"""The states of an output, and the one table of what a run does with each."""

from enum import Enum, auto


class State(Enum):
    """What earlier runs, and the user, have left of an output."""

    NEW = auto()  # nothing, or only a file that the user gave up by restarting
    UNFINISHED = auto()  # a partial file, with work that its journal bears out
    FINISHED = auto()  # the output, as a run wrote it
    EDITED = auto()  # the output, changed since a run wrote it
    FOREIGN = auto()  # a file that no run wrote from this input


class Change(Enum):
    """What is different since the earlier runs."""

    NOTHING = auto()
    INPUT = auto()  # of an unfinished output, only the part that is translated
    SETTING = auto()


class Action(Enum):
    """What a run does with an output."""

    WRITE = auto()
    RESUME = auto()
    SKIP = auto()
    REPLACE = auto()  # write it again, in place of the finished one
    PROTECT = auto()  # stop this file, if it is in a folder; a single output is replaced
    REFUSE = auto()  # stop this file, rather than mix two translations


# fmt: off
_COLUMNS =            (Change.NOTHING, Change.INPUT,   Change.SETTING)
_TABLE = {
    State.NEW:        (Action.WRITE,   Action.WRITE,   Action.WRITE),
    State.UNFINISHED: (Action.RESUME,  Action.REFUSE,  Action.REFUSE),
    State.FINISHED:   (Action.SKIP,    Action.REPLACE, Action.REFUSE),
    State.EDITED:     (Action.SKIP,    Action.PROTECT, Action.REFUSE),
    State.FOREIGN:    (Action.PROTECT, Action.PROTECT, Action.PROTECT),
}
# fmt: on


def action_for(state: State, change: Change) -> Action:
    """What a run does with an output in this state, after this change."""
    return _TABLE[state][_COLUMNS.index(change)]
