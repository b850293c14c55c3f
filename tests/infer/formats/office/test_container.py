"""The zip container: what it copies, and what it refuses."""

import io
import random
import zipfile

import pytest

from sampan.infer import SampanError
from sampan.infer.formats.office import container, docx
from tests.support.office import document, part, records, unzipped, written, zipped
from tests.support.stubs import run

PLAIN = document("<w:p><w:r><w:t>Some words</w:t></w:r></w:p>")
MEMBERS = unzipped(PLAIN)


def with_body(content):
    return zipped(MEMBERS | {"word/document.xml": content})


def with_entity(definition):
    return with_body(f"<!DOCTYPE a [<!ENTITY e {definition}>]>" + part("w:document", "&e;"))


def patched(content, offset, value):
    """With another byte in the directory's last entry."""
    place = content.rindex(b"PK\x01\x02") + offset
    return content[:place] + bytes([value]) + content[place + 1 :]


def test_other_members_are_copied_in_order_and_the_output_is_always_the_same():
    extra = {"z.png": bytes(range(256)), "a/": b"", "a/b.xml": b"<a  b = 'c' />\r\n"}
    source = zipped(MEMBERS | extra | {"mimetype": b"a/b"})
    output = written(source, "docx", str.upper)
    members = unzipped(output)
    assert list(members) == ["mimetype", *MEMBERS, *extra]
    assert output[30:41] == b"mimetypea/b"
    assert {name for name in members if members[name] != unzipped(source)[name]} == {
        "word/document.xml"
    }
    dates = {member.date_time for member in zipfile.ZipFile(io.BytesIO(output)).infolist()}
    assert dates == {(1980, 1, 1, 0, 0, 0)}
    assert written(source, "docx", str.upper) == output


def test_a_photo_is_not_compressed_again():
    extra = {"photo.jpg": random.Random(0).randbytes(20_000), "drawing.bmp": bytes(20_000)}
    output = written(zipped(MEMBERS | extra), "docx", str.upper)
    assert unzipped(output).items() >= extra.items()
    headers = map(zipfile.ZipFile(io.BytesIO(output)).getinfo, extra)
    assert [header.compress_type for header in headers] == [
        zipfile.ZIP_STORED,
        zipfile.ZIP_DEFLATED,
    ]


def test_a_jobs_only_file_is_parsed_once_and_written_as_one_of_a_folder(tmp_path, monkeypatch):
    parsed, contents = [], docx.contents
    monkeypatch.setattr(
        docx, "contents", lambda *given: parsed.append(given[0].name) or contents(*given)
    )
    (tmp_path / "in").mkdir()
    (source := tmp_path / "in" / "a.docx").write_bytes(PLAIN)
    run(source, tmp_path / "alone.docx", str.upper)
    assert len(parsed) == 2  # the second is the output, for its ledger
    run(tmp_path / "in", tmp_path / "out", str.upper)
    assert len(parsed) == 2 + 3
    assert (tmp_path / "alone.docx").read_bytes() == (tmp_path / "out/a.docx").read_bytes() != PLAIN


REFUSED = {
    "encrypted, or in the format of Office 97": b"\xd0\xcf\x11\xe0" + bytes(600),
    "is encrypted. Save": patched(PLAIN, 8, 1),
    "not a zip file": PLAIN[:-30],
    "is damaged": b"",
    "Bad CRC-32 for file .a.png": patched(zipped(MEMBERS | {"a.png": b"a"}), 16, 0),
    "not Deflate": zipped(MEMBERS, zipfile.ZIP_BZIP2),
    "have one name": zipped(MEMBERS | {"WORD/document.xml": b""}),
    "holds no document": with_body(part("p:presentation", "")),
    "word/document.xml is not well-formed": with_body("<a>"),
    "declares XML entities": with_entity('"words"'),
    "entities, which are not read": with_entity('SYSTEM "absent.txt"'),
    "zip bomb": patched(PLAIN, 27, 0x70),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(cause):
    with pytest.raises(SampanError, match=cause):
        records(REFUSED[cause], "docx")


@pytest.mark.parametrize("limit", ["MAX_MEMBERS", "MAX_BYTES", "MAX_TEXT_BYTES", "MAX_TAGS"])
def test_a_file_past_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(container, limit, 2)
    with pytest.raises(SampanError, match=r"a has over .* Split it"):
        records(PLAIN, "docx")


def test_any_damaged_byte_gives_a_message_or_the_whole_text():
    for place in range(0, len(PLAIN), 3):
        damaged = PLAIN[:place] + bytes([PLAIN[place] ^ 0x81]) + PLAIN[place + 1 :]
        try:
            output = written(damaged, "docx", str.upper)
        except SampanError:
            continue
        assert b"SOME WORDS" in unzipped(output)["word/document.xml"]
