import pytest

from sampan.infer import Flag
from tests.support.stubs import UNKNOWN, translate


@pytest.mark.parametrize(
    ("direction", "line", "written", "flags"),
    [
        ("en-de", "It costs 1,250.50 now.", "Es kostet jetzt 1.250,50.", []),
        ("en-de", "Meet at 7:00 in room 21.", "Um sieben in Raum einundzwanzig.", []),
        ("en-de", "Come at 3 p.m.", "Komm um 15 Uhr.", []),
        ("zh-en", "我常买10个。", "I often buy them.", ["number"]),
        ("zh-en", "看https://example.org/a/了解详情。", "See X1.", ["link"]),
        ("en-fr", "We sold 12000.", "Nous en avons vendu 12 000.", []),
        ("en-zh", "It has 3 million books and 2 cats.", "它有300万本书和两只猫。", []),
        ("zh-en", "３月有100个人第2次来。", "A hundred came a second time in March.", []),
        ("zh-en", "我有472本书。", "I have 47 books.", ["number"]),
        ("en-de", "We leave at 7.", "Wir gehen um acht.", ["number"]),
        ("zh-en", "我用Kwik。", "I use kwik.", []),
        ("zh-en", "我用Kwik。", "I use it.", ["name"]),
        ("en-de", "The long train left the old station very late.", "Zug.", ["short"]),
        ("en-zh", "The long train left the old station very late.", "火车晚点了。", []),
        ("en-de", f"Sign {UNKNOWN} here.", "Hier.", ["unknown"]),
        ("en-de", "Sign here.", f"Hier {UNKNOWN}", ["unknown"]),
        ("en-de", "Run, run, run, run, run!", "Renne, renne, renne, renne, renne!", []),
        ("en-de", "Never.", "Nein, nein, nein.", []),
        ("zh-en", "有很多。", "1000000000000000000", ["number"]),
        ("en-de", "Hi", " ".join(map(str, range(99))), ["capped", "number"]),
        ("en-de", "FIRE DOOR KEEP SHUT", "FIRE DOOR KEEP SHUT", ["unchanged"]),
        ("en-de", "Keep the door shut", "keep the door shut.", ["unchanged"]),
        ("en-de", "Note: Never share your key.", "Hinweis: Never share your key.", ["unchanged"]),
        ("en-zh", "Note: Never share your key.", "注意：Never share your key。", ["unchanged"]),
        ("en-de", "I saw Gone with the Wind.", "Ich sah Gone with the Wind.", []),
        ("en-de", "He sang let it all go.", "Er sang „let it all go“.", []),
        ("es-pt", "Creo que se trata de eso.", "Acho que se trata de isso.", []),
        ("en-de", "New York", "New York", []),
        ("en-de", "Hotel", "Hotel", []),
        ("en-en", "Keep the door shut.", "Keep the door shut.", []),
        ("en-zh", "Cancel", "Cancel", ["unchanged"]),
        ("en-zh", "PDF", "PDF", []),
        ("zh-en", "关门", "关门", ["unchanged"]),
        ("ja-zh", "日本", "日本", []),
        ("ja-zh", "ドアを閉めて。", "ドアを閉めて。", ["unchanged"]),
        ("zh-en", "문을 닫으세요.", "", ["language"]),
        ("zh-en", "关门。Закройте дверь.", "Shut the door.", ["script"]),
        ("zh-en", "ドアを閉めてください。", "", ["language"]),
        ("zh-en", "Shut the door.", "", []),
        ("zh-en", "关门。`print('문을 닫으세요')`", "Shut the door.", []),
        ("zh-en", "角α很小。", "The angle α is small.", []),
        ("zh-ja", "Shut the door.", "", ["script"]),
        ("zh-ja", "USB Type C", "", []),
        ("en-de", "Wait. 请关门。", "Warte.", ["script"]),
        ("en-zh", "Wait. 请关门。", "等等。", []),
        ("en-de", "It is written 寿司 here.", "Man schreibt es hier 寿司.", []),
        ("sr-en", "Zatvori ta vrata.", "Shut that door.", []),
        ("sla-en", "Закройте дверь.", "Shut the door.", []),
        ("mul-en", "문을 닫으세요.", "Shut the door.", []),
        ("en-de", "Go.", "", ["untranslated"]),
    ],
)
def test_flags_name_what_is_doubtful_and_nothing_else(direction, line, written, flags):
    assert list(translate(line, lambda _: written, *direction.split("-")).flags) == flags


def test_text_never_translates_to_nothing_or_to_an_unknown_mark():
    assert translate("Go.", lambda _: "<unk> ⁇").text == "Go."
    assert translate("Go.", lambda _: "Geh <unk> ⁇ los.").text == "Geh los."


def test_a_loop_is_retried():
    attempts = iter(["Speichern " * 4, "Speichern"])
    assert translate("Save", lambda _: next(attempts))[:3:2] == ("Speichern", ())


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Ja, das ist gut, das ist gut, das ist gut. Ende.", "Ja, das ist gut. Ende."),
        ("Sichern und " * 99, "Sichern und"),
        ("保存" * 9 + "。", "保存。"),
        ("Speich" + "er" * 12 + "n.", "Speichern."),
    ],
)
def test_a_loop_that_comes_again_is_cut_and_flagged(written, expected):
    result = translate("Save", lambda _: written)
    assert result.text == expected
    assert Flag.LOOP in result.flags
