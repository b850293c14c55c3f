import io
import random

import pytest

from sampan.infer import SampanError
from sampan.infer.formats.lines import MAX_RECORD_CHARACTERS, Lines


def lines(content, encoding="utf-8"):
    return [line.text for line in Lines(io.BytesIO(content), "a.txt", encoding)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["你好\n\n再见\n", "你好\r\n\r\n再见\r\n", "你好\n\r\n再见"])
def test_files_as_people_save_them(text, encoding):
    assert lines(text.encode(encoding)) == ["你好", "", "再见"]


def test_only_lf_and_crlf_end_a_line():
    line = "a\rb\x0bc\x0cd\x1ce\x85f\u2028g\x00h"
    assert lines(f"{line}\n".encode()) == [line]
    assert lines(b"") == []
    assert lines(b"\n") == [""]


def test_a_file_with_only_cr_line_ends_is_named_as_such():
    with pytest.raises(SampanError, match="CR line ends"):
        lines(b"a\rb\r")


def test_lines_that_straddle_chunks_stay_whole():
    expected = [f"第{number}行" for number in range(50_000)]
    assert lines("\r\n".join(expected).encode()) == expected


@pytest.mark.parametrize("good_lines", [0, 2, 30_000])
def test_another_encoding_stops_with_its_line_and_the_option(good_lines):
    content = b"fine\n" * good_lines + "你好，世界\n".encode("gb18030")
    with pytest.raises(SampanError, match=f"line {good_lines + 1}: .*encoding='gb18030'"):
        lines(content)
    assert lines(content, "gb18030")[-1] == "你好，世界"


def test_an_unknown_encoding_is_named():
    with pytest.raises(SampanError, match="klingon"):
        lines(b"a", "klingon")


def test_an_oversized_line_is_refused_before_its_end():
    file = io.BytesIO(b"a\n" + b"b" * 5 * MAX_RECORD_CHARACTERS)
    with pytest.raises(SampanError, match="line 2: more than"):
        list(Lines(file, "a.txt"))
    assert file.tell() < 2 * MAX_RECORD_CHARACTERS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"%PDF-1.7\n", "is a PDF"),
        (b"PK\x03\x04\x14\x00", r"\.docx"),
        (random.Random(0).randbytes(2000), "binary file"),
        ("Plain words.\n".encode("utf-16le"), "encoding='utf-16le'"),
    ],
)
def test_a_binary_file_is_refused_as_such(content, message):
    with pytest.raises(SampanError, match=message):
        lines(content)
