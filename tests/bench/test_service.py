import re

from sampan.bench import service
from tests.support.checkpoints import random_lines


def test_it_reports_both_rates_the_waits_and_the_memory(bundle, tmp_path, capsys, monkeypatch):
    smaller = {"LONG_CHARACTERS": 100, "MANY_REQUESTS": 9, "PROBES": 1}
    for name, value in smaller.items():
        monkeypatch.setattr(service, name, value)
    (tmp_path / "lines").write_text("\n".join(random_lines(8)))
    service.main(str(bundle), tmp_path / "lines", ["en"])
    printed = capsys.readouterr().out
    waits, rates = r"(.*: \d+ ms, at worst \d+ ms\n){3}", r"Library: [1-9].*\nServer: [1-9].*\n"
    assert re.fullmatch(rf"{waits}{rates}(To en: \d+ MB\n){{2}}", printed)
