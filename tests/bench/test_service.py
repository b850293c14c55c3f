import re

from sampan.bench import service
from tests.support.checkpoints import random_lines


def test_it_reports_both_rates_and_the_memory(bundle, tmp_path, capsys):
    (tmp_path / "lines").write_text("\n".join(random_lines(8)))
    service.main(str(bundle), tmp_path / "lines", ["en"])
    printed = capsys.readouterr().out
    assert re.fullmatch(r"Library: [1-9].*\nServer: [1-9].*\n(To en: \d+ MB\n){2}", printed)
