import pickle

from sampan.infer.text.marked import SLOT, Kind, Marked, Span
from tests.support.stubs import translate

OPENING, CLOSING = Span(Kind.OPENING, 1), Span(Kind.CLOSING, 1)
CODE = Span(Kind.LITERAL, 2, "ls -l")


def test_parts_come_back_as_they_were_given():
    parts = ["Run ", CODE, " ", OPENING, "now", CLOSING]
    marked = Marked.of(*parts)
    assert list(marked.parts()) == parts
    assert str(marked) == "Run ls -l now"
    assert marked[6:] == Marked.of(OPENING, "now", CLOSING)
    assert pickle.loads(pickle.dumps(marked)) == marked


def test_the_character_of_a_slot_stays_text():
    marked = Marked.of(f"a{SLOT}b", CODE)
    assert list(marked.parts()) == ["a", SLOT, "b", CODE]


def test_a_translator_gives_marked_text_back():
    result = translate(Marked.of("Run ", CODE, " ", OPENING, "now", CLOSING, "."), str.upper)
    assert result.marked == Marked.of("RUN ", CODE, " ", OPENING, "NOW", CLOSING, ".")
    assert result.text == "RUN ls -l NOW."
