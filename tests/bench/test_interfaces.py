import pytest

from sampan.bench.interfaces import formats, library_calls, rows
from sampan.bench.sample_files import COLUMN, WITH_COLUMN, WRITERS
from sampan.infer import Translator
from sampan.infer.formats import choose_format, read_records
from sampan.infer.formats.record import FormatOptions

LINES = ['1. A "line", a < b & *stars*.', "第二行。"]


@pytest.mark.parametrize("extension", WRITERS)
def test_each_sample_file_holds_the_same_texts(tmp_path, extension):
    WRITERS[extension](path := tmp_path / f"in.{extension}", LINES)
    columns = [COLUMN] if extension in WITH_COLUMN else []
    options = FormatOptions(path.name, choose_format(None, path), language="de", columns=columns)
    with path.open("rb") as file:
        texts = [str(text) for record in read_records(file, options) for text in record.texts]
    assert [text for text in texts if text in LINES] == LINES


def test_each_row_is_timed_against_the_first(bundle):
    with Translator(bundle, device="cpu") as translator:
        setups = library_calls(translator) | {".csv": formats(translator)[".csv"]}
        found = list(rows("Seconds", setups, ["abc", "def"]))
    assert [row["Seconds"] for row in found] == list(setups)
    assert found[0]["Against the first"] == "1.00 x"
