"""The states of an output, and the one table of what a run does with each."""

from enum import Enum, IntEnum, auto


class State(Enum):
    """What earlier runs, and the user, have left of an output."""

    NEW = auto()  # nothing, or only a file that the user gave up by restarting
    UNFINISHED = auto()  # a partial file, with work that its journal bears out
    FINISHED = auto()  # the output, as a run wrote it
    EDITED = auto()  # the output, changed since a run wrote it
    FOREIGN = auto()  # a file that no run wrote from this input


class Change(IntEnum):
    """What is different since the earlier runs. Of several, the last counts."""

    NOTHING = 0
    WORDING = 1  # a setting such as the model, the search or the glossary
    INPUT = 2  # of an unfinished output, only the part that is translated
    FORM = 3  # any other setting, such as the format or the columns
    TARGET = 4  # the language, which makes it another translation


class Action(Enum):
    """What a run does with an output."""

    WRITE = auto()
    RESUME = auto()
    SKIP = auto()
    UPDATE = auto()  # write it again, with the blocks that it can keep, and a copy if in doubt
    REPLACE = auto()  # write it again, in place of the finished one
    PROTECT = auto()  # stop this file, if it is in a folder; a single output is written again
    REFUSE = auto()  # stop this file, rather than mix two translations


_WRITE, _RESUME, _SKIP, _UPDATE, _REPLACE, _PROTECT, _REFUSE = Action
_DOCUMENT, _STREAM = True, False

# fmt: off
_TABLE = {  # after a change of     NOTHING   WORDING   INPUT     FORM      TARGET
    (_DOCUMENT, State.NEW):        (_WRITE,   _WRITE,   _WRITE,   _WRITE,   _WRITE),
    (_DOCUMENT, State.UNFINISHED): (_RESUME,  _UPDATE,  _UPDATE,  _REFUSE,  _REFUSE),
    (_DOCUMENT, State.FINISHED):   (_SKIP,    _UPDATE,  _UPDATE,  _UPDATE,  _PROTECT),
    (_DOCUMENT, State.EDITED):     (_SKIP,    _UPDATE,  _UPDATE,  _UPDATE,  _PROTECT),
    (_DOCUMENT, State.FOREIGN):    (_UPDATE,  _UPDATE,  _UPDATE,  _UPDATE,  _UPDATE),

    (_STREAM, State.NEW):          (_WRITE,   _WRITE,   _WRITE,   _WRITE,   _WRITE),
    (_STREAM, State.UNFINISHED):   (_RESUME,  _REFUSE,  _REFUSE,  _REFUSE,  _REFUSE),
    (_STREAM, State.FINISHED):     (_SKIP,    _REPLACE, _REPLACE, _PROTECT, _PROTECT),
    (_STREAM, State.EDITED):       (_SKIP,    _SKIP,    _PROTECT, _PROTECT, _PROTECT),
    (_STREAM, State.FOREIGN):      (_PROTECT, _PROTECT, _PROTECT, _PROTECT, _PROTECT),
}
# fmt: on


def action_for(state: State, change: Change, is_document: bool = False) -> Action:
    """What a run does with an output in this state, after this change."""
    return _TABLE[is_document, state][change]
