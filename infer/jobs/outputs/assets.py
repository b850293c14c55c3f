"""Assets: the files of a folder that are copied, so that the output is a whole site or data set."""

import filecmp
import os
import zlib
from contextlib import closing

from sampan.infer.errors import SampanError
from sampan.infer.formats.lines import open_input
from sampan.infer.jobs.input import require_unchanged
from sampan.infer.jobs.journal import Mark
from sampan.infer.jobs.outputs.copies import restart
from sampan.infer.jobs.outputs.decision import decide, setting_changed
from sampan.infer.jobs.outputs.partial import PartialFile
from sampan.infer.jobs.outputs.settings import OF_A_COPY, changed_settings
from sampan.infer.jobs.outputs.states import Action
from sampan.infer.jobs.paths import FilePair
from sampan.infer.jobs.summary import Updates
from sampan.infer.jobs.updates.ledger import read_head

_BLOCK_BYTES = 1 << 20


def copy_asset(pair: FilePair) -> None:
    """Copy a file, unless its copy is up to date. A copy has states, as a translation has."""
    assert pair.input
    assert pair.output
    if pair.output.exists() and (ledger := read_head(pair.side_files().ledger)):
        raise setting_changed(pair, changed_settings(ledger.settings, OF_A_COPY)[0])
    with open_input(pair.input) as source:
        opened = os.fstat(source.fileno())
        try:
            decision = decide(pair, OF_A_COPY, lambda history: history.describes(source))
        except SampanError:
            # Both may have changed alike, as when Git checks them out with other line ends.
            if not (pair.output.is_file() and filecmp.cmp(pair.input, pair.output, shallow=False)):
                raise
            restart(pair, is_document=False, updates=Updates())
            decision = decide(pair, OF_A_COPY, lambda history: False)
        if decision.action is Action.SKIP:
            return
        source.seek(0)
        with closing(PartialFile(pair, decision)) as partial:
            mark = Mark(lines=0, characters=0, digest="", size=0, checksum=0, finished=True)
            while block := source.read(_BLOCK_BYTES):
                partial.write(block)
                mark.size += len(block)
                mark.checksum = zlib.crc32(block, mark.checksum)
            require_unchanged(pair.input, opened)
            partial.mark(mark)
            partial.finish(opened.st_mode, is_copy=True)
