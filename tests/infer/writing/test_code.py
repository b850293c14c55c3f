import pytest

from sampan.infer.writing.code import code_lines, code_runs, is_code


@pytest.mark.parametrize(
    "line",
    [
        "total = total + 1  # add one more to the total",
        'print("Good morning to all of you")',
        "for room in rooms:",
        "def area(width, height):",
        "from os import path",
        "public static void main(String[] args) {",
        "List<String> names = new ArrayList<>();",
        "const add = (a, b) => a + b;",
        "background-color: red;",
        "int size (void);",
        "Area = width * height",
        "SELECT name FROM users WHERE age > 30",
        "#include <stdio.h>",
        "pip install requests",
        "tar -xzf a.tgz -C /tmp",
        '{"name": "Ann Lee", "age": 30}',
    ],
)
def test_a_line_of_code_shows_by_its_shape(line):
    assert is_code(line)


@pytest.mark.parametrize(
    "line",
    [
        "Call open() before you read.",
        "malloc() failed",
        "if you want to stay:",
        "for example:",
        "return the book (soon)",
        "import failed",
        "git is a tool",
        "unknown option --all",
        "Total = 5 + 3 = 8 apples",
        "the first of them (see above);",
        "Portuguese (Brazilian and European);",
        "Exhibits: none;",
        "brew coffee for five minutes",
        "git show %s: bad file",
        "Tom &amp;",
        "file(s)",
        "SELECT A FILE FROM THE LIST",
        "x = 5 是答案",
    ],
)
def test_prose_with_signs_is_no_code(line):
    assert not is_code(line)


def test_the_lines_that_belong_to_code_go_with_it():
    text = """\
Here is the function:
+# Count the rooms
+def count(rooms):
+    '''Return the number of rooms.'''
+
+    return len(rooms)
+end
It counts the rooms.
  So it is short."""
    lines = text.splitlines()
    found = code_lines([line.removeprefix("+") for line in lines])
    assert found == [line.startswith("+") for line in lines]


def test_indented_sentences_end_the_code_but_not_in_its_comments():
    text = """\
  The size is found as follows.
+    def size(box):
+        '''Measure a box.
+
+        The result is in metres.
+        '''
+        /* A comment, too,
+           may have several lines. */
+        return sum(
+            side for side in box if side is not None
+        )
  It adds all of the sides, each with its own
  small weight.
  它很短。
+  $ size --all
  -a, --all   print it all"""
    lines = text.splitlines()
    found = code_lines([line.removeprefix("+") for line in lines])
    assert found == [line.startswith("+") for line in lines]


def test_a_whole_web_page_is_code_and_a_snippet_is_not():
    page = "<!DOCTYPE html>\n<html>\n<h1>Hello there, my friend.</h1>\n</html>"
    text = f"Here is the page:\n{page}\nOpen it in a browser."
    assert [text[start:end] for start, end in code_runs(text)] == [page]
    assert not list(code_runs("<h1>Hello there, my friend.</h1>"))
