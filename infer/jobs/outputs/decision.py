"""The decision about one output: its state and what has changed, looked up in the table."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from sampan.infer.errors import Message, SampanError
from sampan.infer.jobs.journal import Head, JournalHead, copy_with_head
from sampan.infer.jobs.outputs.history import History, read_history
from sampan.infer.jobs.outputs.settings import ChangedSetting, Settings, changed_settings, gravest
from sampan.infer.jobs.outputs.states import Action, Change, State, action_for
from sampan.infer.jobs.paths import FilePair
from sampan.infer.jobs.side_files import SideFiles
from sampan.infer.storage import require_writable


class Decision(NamedTuple):
    """What a run does with an output, and how much of the side files it keeps."""

    action: Action
    side_files: SideFiles
    head: JournalHead
    journal_size: int = 0
    written_size: int = 0
    changed: Sequence[ChangedSetting] = ()


def decide(
    pair: FilePair, settings: Settings, is_same_input: Callable[[History], bool]
) -> Decision:
    """Decide about an output, or raise the reason why it must be left alone. It stays as it is.

    `is_same_input` is asked only if there is earlier work that may still be of use.
    """
    assert pair.output
    history = history_of(pair)
    state, head, side_files = history.state, history.head, history.side_files

    changed = changed_settings(head.settings, settings) if history.last else []
    change = gravest(changed)
    is_hopeless = change >= Change.FORM or (changed and state is State.UNFINISHED)
    if history.last and not is_hopeless and not is_same_input(history):
        change = Change.INPUT
        if state is State.FINISHED and not head.has_input(pair.input, pair.output):
            state = State.FOREIGN  # it is the translation of another file of that name

    action = action_for(state, change)
    if action is Action.REFUSE:
        raise setting_changed(pair, changed[0]) if changed else _input_changed(pair, history)
    if action is Action.PROTECT and pair.folder:
        raise setting_changed(pair, changed[0]) if is_hopeless else _not_replaceable(pair)
    if action is Action.SKIP:
        note_input(pair, head, side_files.journal)
        return Decision(action, side_files, head, changed=changed)
    if pair.output.exists():
        require_writable(pair.output)
    if action is Action.RESUME:
        return _resuming(pair, history)
    if action is Action.REPLACE:
        head.allow_replacing(pair.output)
    head.settings = settings
    head.set_input(pair.input, pair.output)
    return Decision(action, side_files, head, changed=changed)


def history_of(pair: FilePair) -> History:
    """What its journal says of an output. A partial file without one is someone else's."""
    assert pair.output
    side_files = pair.side_files()
    if side_files.partial.exists() and not side_files.journal.exists():
        raise SampanError.format(
            "{} is in the way. Move it, {}", side_files.partial, _or_start_over(pair)
        )
    return read_history(pair.output, side_files)


def note_input(pair: FilePair, head: Head, side_file: Path) -> None:
    """Note where a skipped output's input is now, as its folder may have been renamed."""
    assert pair.output
    before = head.folder, head.name
    head.set_input(pair.input, pair.output)
    if (head.folder, head.name) != before:
        copy_with_head(side_file, side_file, head)


def require_replaceable(pair: FilePair, head: JournalHead) -> None:
    """Refuse to overwrite a file in a folder, unless it is the one that the journal gives up."""
    if pair.folder and pair.output and pair.output.exists() and not head.may_replace(pair.output):
        raise _not_replaceable(pair)


def _resuming(pair: FilePair, history: History) -> Decision:
    head, assembled = history.head, history.last and history.last.assembled
    if assembled and history.output.is_file() and head.hash_file(history.output) == assembled:
        head.replaces = assembled  # a kill came just after the output took its name
    require_replaceable(pair, head)
    return Decision(
        Action.RESUME, history.side_files, head, history.journal_size, history.written_size
    )


def _not_replaceable(pair: FilePair) -> SampanError:
    return SampanError.format(
        "{} exists, and is not the translation of {}, or has been edited. "
        "Remove it, or replace every output with {restart}.",
        pair.output,
        pair.input_name,
    )


def _input_changed(pair: FilePair, history: History) -> SampanError:
    assert history.last
    return SampanError.format(
        "The input has changed: {} differs within its first {:,} lines, which are already "
        "translated. Undo that, {}",
        pair.input_name,
        history.last.lines,
        _or_start_over(pair),
    )


def setting_changed(pair: FilePair, setting: ChangedSetting) -> SampanError:
    """The error for an output that cannot go on with another setting."""
    go_back = "Go back to that"
    if setting.key == "format":
        go_back = Message("Go back to that with {format:{}}", setting.before)
    since = f"since {pair.output} was begun: it was {setting.before}, and is {setting.now}"
    return SampanError.format(
        "The {} has changed {}. {}, {}", setting.label, since, go_back, _or_start_over(pair)
    )


def _or_start_over(pair: FilePair) -> str:
    if not pair.folder:
        return Message("or start over with {restart}.")
    partial = pair.side_files().partial
    stale = partial if partial.exists() else pair.output
    return Message("or remove {} to redo this file. {restart} redoes every file.", stale)
