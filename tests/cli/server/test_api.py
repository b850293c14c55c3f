"""`sampan serve`, through sockets on loopback."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY
from urllib.error import HTTPError
from urllib.parse import urlencode

import pytest
from deep_translator import LibreTranslator
from libretranslatepy import LibreTranslateAPI
from urllib3 import encode_multipart_formdata

from sampan.cli.server import admission, api, connections, parameters
from sampan.infer import SampanError, Translator
from sampan.infer.text import pipeline
from sampan.models import load
from tests.support import hub_models
from tests.support.command import command, refusal
from tests.support.server import FORM, JSON, Client, answer_on, eventually, raw, serving
from tests.support.stubs import Gate, routed, stub, stub_model

SECRET = "quince"


@pytest.fixture(scope="module")
def capitals():
    with serving(stub(str.upper)) as client:
        yield client


@pytest.fixture
def gated():
    """A server whose model is held in a first request."""
    gate = Gate()
    with serving(stub(lambda text: text if "一" in text else gate(text))) as client:
        client.gate, client.first = gate, client.begin(raw("q=first"))
        assert gate.reached.wait(60)
        yield client
        gate.open()
        assert answer_on(client.first)[1]["translatedText"] == "FIRST"


def test_published_clients_work_unchanged():
    with serving(stub(str.upper), key="sesamé") as server:
        first = LibreTranslateAPI(server.url, "sesamé")
        assert first.translate("Tea & café.\nGo on.", "en", "de") == "TEA & CAFÉ.\nGO ON."
        assert first.languages() == [
            {"code": "de", "name": "German", "targets": []},
            {"code": "en", "name": "English", "targets": ["de"]},
        ]
        second = LibreTranslator("auto", "de", api_key="sesamé", custom_url=server.url)
        assert second.translate_batch(["one + two", "é. " * 1500]) == ["ONE + TWO", "É. " * 1500]
        with pytest.raises(HTTPError, match="413"):  # and not a broken pipe
            first.translate("a" * 20_000_000, "en", "de")
        for key in ({}, {"api_key": "sesam"}, {"api_key": None}, {"api_key": ["sesamé"]}):
            assert server.post(q="one", **key) == (403, {"error": "Invalid API key"})
        assert server.send("/health", headers={"Host": "any.example"}) == (200, {"status": "ok"})


def test_an_answer_has_the_shape_of_its_question(capitals):
    detected = {"confidence": ANY, "language": "en"}
    assert capitals.post(q="one", source="auto", target="de", api_key="", format=None) == (
        200,
        {"translatedText": "ONE", "detectedLanguage": detected, "flags": []},
    )
    assert capitals.post(q=["one", "", "an 𓀀 be"], source="auto")[1] == {
        "translatedText": ["ONE", "", "AN  BE"],
        "detectedLanguage": [detected, {"confidence": 0, "language": "de"}, detected],
        "flags": [[], [], ["unknown"]],
    }
    assert capitals.post(q=[])[1] == {"translatedText": [], "flags": []}
    assert capitals.text("one\0two") == "ONE TWO"


@pytest.mark.parametrize(
    ("path", "body", "content_type"),
    [
        ("/translate", urlencode({"q": "thé\r\nvert"}), FORM["Content-Type"]),
        ("/translate", "q=thé\r\nvert".encode(), FORM["Content-Type"]),  # as curl -d sends it
        ("/translate?q=th%C3%A9%0D%0Avert", "", JSON["Content-Type"]),
        ("/translate", *encode_multipart_formdata({"q": "thé\r\nvert", "source": "en"})),
        ("/translate", *encode_multipart_formdata({"q": ("a.txt", "thé\r\nvert")})),
        ("/translate", iter(['{"q": "thé'.encode(), rb'\r\nvert"}']), "Application/JSON; a=b"),
    ],
    ids=["form", "unescaped", "query", "multipart", "file", "chunked"],
)
def test_each_way_of_sending_keeps_the_text(capitals, path, body, content_type):
    _, answer = capitals.send(path, body, {"Content-Type": content_type})
    assert answer["translatedText"] == "THÉ\r\nVERT"


def test_the_users_patterns_are_protected():
    with serving(stub(str.upper, protect=["home"])) as client:
        assert client.post(q="go home")[1]["translatedText"] == "GO home"


def test_a_requests_glossary_is_added_to_the_servers_for_that_request_alone():
    with serving(stub(str.upper, glossary={"tea": "Tee", "milk": "Milch"})) as server:
        text, terms = "tea and milk and jam", {"tea": "Chai", "jam": None}
        assert server.text(text, glossary=terms) == "Chai AND Milch AND jam"
        form = urlencode({"q": f"<p>{text}", "format": "html", "glossary": json.dumps(terms)})
        _, answer = server.send("/translate", form, FORM)
        assert answer["translatedText"] == "<p>Chai AND Milch AND jam"
        assert server.text(text) == "Tee AND Milch AND JAM"
    with serving(stub(raw=True)) as server:
        assert server.post(q=text, glossary=terms)[0] == 400


def test_a_repeated_field_is_a_list(capitals):
    assert capitals.send("/translate", "q=an&q=&q=be", FORM)[1]["translatedText"] == [
        "AN",
        "",
        "BE",
    ]


def test_html_keeps_its_markup_and_what_the_model_writes_stays_text():
    with serving(stub(lambda text: text.upper().replace("TEA", "<TEA>"))) as server:
        pages = ['<html lang="en"><p title="a cup">Hot tea</p><pre>tea</pre>', "", "<hr>milk"]
        assert server.post(q=pages, format="html", alternatives=1)[1] == {
            "translatedText": [
                '<html lang="de"><p title="A CUP">HOT &lt;TEA&gt;</p><pre>tea</pre>',
                "",
                "<hr>MILK",
            ],
            "alternatives": [[], [], []],
            "flags": [["unchanged"], [], []],
        }


def test_alternatives_are_the_runners_up(bundle):
    translator = Translator(bundle)
    (best,) = translator.translate(["abc def"], n_best=6, beam_size=6)
    with serving(translator) as server:
        _, answer = server.send("/translate", "q=abc+def&alternatives=5", FORM)
    assert [answer["translatedText"], *answer["alternatives"]] == [c.text for c in best.candidates]
    assert answer["alternatives"]


def test_a_multilingual_model_serves_each_direction_that_it_lists(tmp_path):
    hub_models.saved(hub_models.nllb, tmp_path)
    with serving(translator := load(tmp_path, device="cpu")) as server:
        listed = {language["code"]: language for language in server.send("/languages")[1]}
        assert listed["zh-Hant"]["name"] == "Traditional Chinese"
        meant = {translator.router.route(code, code).target for code in listed}
        assert meant == set(translator.manifest.text.target_languages)
        for code, own in {"zh": "zho_Hans", "zh-Hans": "zho_Hans", "zt": "zho_Hant"}.items():
            (expected,) = translator.translate(["Go on"], source="ja", target=own)
            assert server.text("Go on", source="ja", target=code) == expected.text
        assert {"zh", "ja", "en"} <= listed.keys()
    with serving(load(tmp_path, device="cpu"), sources=["ja"], targets=["en"]) as server:
        assert server.text("Go")
        assert server.post(q="Go", target="zh")[0] == 400
    with pytest.raises(SampanError, match=r"glossary.*the target parameter"):
        api.Api(load(tmp_path, device="cpu", glossary={"Go": "Los"}), api.Settings())


def test_several_models_serve_their_own_directions_and_those_through_english():
    pairs = [("fra_Latn", "eng_Latn"), ("en", "de"), ("en", "fr")]
    models = [stub_model(f"{{}} {target}".format, source, target) for source, target in pairs]
    with serving(routed(models)) as server:
        listed = {own["code"]: own["targets"] for own in server.send("/languages")[1]}
        assert listed == {"fr": ["de", "en"], "en": ["de", "fr"], "de": []}
        assert (
            server.text("<p>Oui", source="fr", target="de", format="html") == "<p>Oui eng_Latn de"
        )
        assert server.post(q="Ja", source="de", target="fr")[0] == 400


BAD = {
    "no q": ("{}", JSON, 400, "missing q"),
    "JSON as a form": ('{"q": "a"}', FORM, 400, "Content-Type: application/json"),
    "JSON with no type": (' {"q": "a&q=b"}', {}, 400, "Content-Type: application/json"),
    "cut short": ('{"q": "a', JSON, 400, "truncated"),
    "no object": ("[]", JSON, 400, "Expected `object`"),
    "deep": ('{"q":' + "[" * 100_000, JSON, 400, "recursion"),
    "number": ('{"q": ["a", 1]}', JSON, 400, r"q\[1\]"),
    "surrogate": (r'{"q": "a \ud83d b c d e"}', JSON, 400, "surrogate"),
    "latin-1": (b'{"q": "th\xe9"}', JSON, 400, "UTF-8"),
    "latin-1 form": ("q=th%E9", FORM, 400, "not UTF-8"),
    "multipart": ("a--", {"Content-Type": "multipart/form-data; boundary=b"}, 400, "boundary"),
    "no boundary": ("a--", {"Content-Type": "multipart/form-data"}, 400, "boundary"),
    "format": ("q=a&format=pdf", FORM, 400, "format"),
    "alternatives": ("q=a&alternatives=11", FORM, 400, "<= 10"),
    "target": ("q=a&target=fr", FORM, 400, "no target language fr. It takes de"),
    "source": ("q=a&source=%00-", FORM, 400, "no source"),
    "list": (json.dumps({"q": ["a"] * 1001}), JSON, 413, "1,000 texts"),
    "tags": ("format=html&q=" + "<br>" * 10_001, FORM, 413, "10,000 tags"),
    "nested": ("format=html&q=" + "<div>" * 5000, FORM, 413, "deep"),
    "body": ("q=" + "a" * parameters.MAX_BODY_BYTES, FORM, 413, "1,048,576 bytes"),
    "block": ("format=html&q=<p>" + "a" * 1_000_001, FORM, 413, "1,000,000 characters"),
    "glossary": ("q=a&glossary=tea", FORM, 400, "Expected `object`.*glossary"),
    "term": ('{"q": "a", "glossary": {" ": "Tee"}}', JSON, 400, "has no term"),
    "rebound": ("q=a", {"Host": "127.0.0.1.example:5000"}, 403, "only to localhost"),
    "web page": ("q=a", {"Origin": "https://example.org"}, 403, "no web page"),
    "sandboxed": ("q=a", {"Origin": "null"}, 403, "no web page"),
    "GET": (None, {}, 405, "Method"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_request_is_told_why(capitals, name):
    body, headers, status, message = BAD[name]
    found, answer = capitals.send("/translate", body, headers)
    assert (found, list(answer)) == (status, ["error"])
    assert re.search(message, answer["error"])


def test_a_large_body_is_refused_before_its_end(capitals):
    assert answer_on(capitals.begin(raw("q=", length=10**12)))[0] == 413
    head = b"POST /translate HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
    assert answer_on(capitals.begin(head + (b"10000\r\n" + b"a" * 65536 + b"\r\n") * 17))[0] == 413


@pytest.mark.parametrize("limit", [("MAX_REQUESTS", 5), ("MAX_CHARACTERS", 26)])
def test_a_client_has_only_its_share_of_the_queue_until_it_leaves(gated, monkeypatch, limit):
    monkeypatch.setattr(admission, *limit)
    with gated.begin(raw("q=leaves")):
        eventually(lambda: gated.api.queue.requests == 2)
        status, answer = gated.post(q="1234")
        assert (status, answer["error"][:9]) == (429, "Slowdown:")
        assert gated.text("1234", address="192.0.2.7") == "1234"  # which needs no model
        assert gated.send("/health")[0] == 200
    eventually(lambda: gated.api.queue.requests == 1)
    assert gated.text("1234") == "1234"
    gated.gate.open()
    assert gated.text("last") == "LAST"
    assert gated.gate.seen == ["first", "last"]


def test_a_clients_burst_begins_in_parts_and_in_a_later_lane_than_anothers_sentence(monkeypatch):
    monkeypatch.setattr(admission, "_SHORT_CALLS_PER_WORKER", 1)
    monkeypatch.setattr(admission, "_SENTENCE_TOKENS", 300)  # so that two are a backlog
    gates = {"first": Gate(), "second": Gate()}
    with serving(stub(lambda text: gates.get(text, str.upper)(text), threads=1)) as server:
        burst = []
        for text in ("first", "second", "third"):
            burst.append(server.begin(raw(f"q={text}")))
            eventually(lambda: server.api.queue.requests == len(burst))
        assert not gates["second"].seen
        gates["first"].open()
        assert gates["second"].reached.wait(60)
        assert server.text("one", address="192.0.2.7") == "ONE"
        gates["second"].open()
        assert [answer_on(one)[1]["translatedText"] for one in burst] == [
            "FIRST",
            "SECOND",
            "THIRD",
        ]


@pytest.mark.parametrize(
    ("host", "client"),
    [
        ("192.0.2.7", "192.0.2.7"),
        ("::ffff:192.0.2.7", "192.0.2.7"),
        ("2001:db8::7%quince", "2001:db8::/64"),
        (SECRET, "unknown"),
    ],
)
def test_a_client_is_an_address_or_a_network(host, client):
    assert admission.client_of({"client": (host, 0)}) == client


def test_a_slow_client_is_dropped_but_not_one_that_waits(gated, monkeypatch):
    monkeypatch.setattr(connections, "CLIENT_SECONDS", 0.3)
    waiting = gated.begin(raw("q=waits"))
    for connection in [*map(gated.begin, [b"", b"POST /tra", raw("q=a", length=9)])]:
        with connection:
            assert connection.recv(1) == b""
    gated.gate.open()
    assert answer_on(waiting)[1]["translatedText"] == "WAITS"


def test_a_client_that_reads_nothing_is_dropped(capitals, monkeypatch):
    monkeypatch.setattr(connections, "CLIENT_SECONDS", 0.3)
    request = raw("q=" + "%01" * 300_000)  # whose answer is twice as long
    with capitals.begin(b"") as connection, pytest.raises(ConnectionError):
        connection.sendall(request * 40)


def test_a_failure_is_logged_without_the_text_and_touches_no_other_request(
    capitals, monkeypatch, caplog
):
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "split_text", lambda found, *_: {}[found.masked])
        patch.setattr(api.log, "handlers", [caplog.handler])
        assert capitals.post(q=SECRET) == (500, {"error": "Cannot translate text: KeyError"})
    assert "KeyError" in caplog.text
    assert SECRET not in caplog.text
    assert capitals.text("one") == "ONE"


def load_run(client, expected, requests, seed=0):
    """Good requests from 16 threads, among slow clients, disconnections and bad bodies."""
    lines = list(expected)

    def one(number):
        choices = random.Random(f"{seed} {number}")
        own, kind = choices.sample(lines, choices.randint(2, 5)), choices.randrange(8)
        request = raw(urlencode({"q": own}, doseq=True))
        if kind == 0:
            with client.begin(request[: choices.choice([9, -3, None])]):
                time.sleep(choices.random() / 50)
        elif kind == 1:
            body, headers, status, _ = choices.choice(list(BAD.values()))
            assert client.send("/translate", body, headers)[0] == status
        else:
            connection = client.begin(b"")
            for start in range(0, len(request), step := len(request) // 4 if kind == 2 else 9999):
                connection.sendall(request[start : start + step])
                time.sleep(0.01 * (kind == 2))
            assert answer_on(connection)[1]["translatedText"] == [expected[line] for line in own]

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(one, range(requests)))


def test_a_load_run_loses_and_mixes_up_no_answer(capitals):
    load_run(capitals, {f"line {n}": f"LINE {n}" for n in range(500)}, 200)
    eventually(lambda: not capitals.server.server_state.connections)
    assert capitals.api.queue.requests == 0


def test_the_command_logs_no_text_and_finishes_what_has_begun_on_sigterm(bundle):
    arguments = command("serve", "-m", bundle, "--port", 0, "--access-log", without=["torch"])
    environment = os.environ | {"SAMPAN_API_KEY": "sesame\n"}
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            found = re.match(r"Listening on http://127\.0\.0\.1:(\d+),", process.stderr.readline())
            client = Client(int(found[1]))
            request = raw(f"api_key=sesame&q={SECRET}")
            begun = client.begin(request[:-3])
            assert client.send(f"/translate?q={SECRET}", "")[0] == 403
            multipart = {"Content-Type": "multipart/form-data; boundary=b"}
            assert client.send("/translate", f"{SECRET}--", multipart)[0] == 400
            with client.begin(f"{SECRET}\r\n\r\n".encode()) as nonsense:
                assert nonsense.recv(12) == b"HTTP/1.1 400"
            assert client.send(f"/{SECRET}", headers={"X-Forwarded-For": SECRET})[0] == 404
            expected = client.text(SECRET, api_key="sesame")

            with client.begin(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n") as idle:
                idle.recv(1)
                process.send_signal(signal.SIGTERM)
                while idle.recv(999):  # until the server begins to shut down
                    pass
            begun.sendall(request[-3:])
            assert answer_on(begun)[1]["translatedText"] == expected
            assert process.wait(60) == 0
            logged = [line.split()[1:-1] for line in process.stderr.read().splitlines()]
            assert [" ".join(fields) for fields in logged] == [
                "127.0.0.1 POST /translate 403",
                "127.0.0.1 POST /translate 400",
                "unknown GET other 404",
                "127.0.0.1 POST /translate 200",
                "127.0.0.1 GET /health 200",
                "127.0.0.1 POST /translate 200",
            ]
        finally:
            process.kill()


def test_a_panic_in_rust_is_a_500_and_leaves_no_text_in_the_log(bundle):
    script = """
import os
from sampan.cli.main import main
from sampan.infer.text import pipeline

class PanicException(BaseException): ...

def split_text(found, *rest, split=pipeline.split_text):
    line = found.masked
    if line.endswith("!"):
        os.write(2, line.encode())
        raise PanicException(line)
    return split(found, *rest)

pipeline.split_text = split_text
main()
"""
    arguments = [sys.executable, "-P", "-c", script, "serve", "-m", bundle, "--port", "0"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            client = Client(int(re.search(r":(\d+),", process.stderr.readline())[1]))
            assert client.post(q=f"{SECRET}!")[0] == 500
            assert client.text("abc")
        finally:
            process.terminate()
        logged = process.stderr.read()
    assert "in split_text" in logged
    assert SECRET not in logged


def test_the_metrics_count_the_work_and_need_the_key():
    with serving(stub(str.upper), key="sesame") as server:
        server.text(["one", "an 𓀀 be"], api_key="sesame")
        for path in ("/translate", "/detect", "/metrics"):
            assert server.send(path, None if path == "/metrics" else '{"q": "a"}')[0] == 403
        assert server.send(f"/{SECRET}")[0] == 404
        eventually(lambda: ("sampan_requests_total", "other", "404") in server.metrics("sesame"))
        metrics = server.metrics("sesame")
    expected = {
        ("sampan_requests_total", "/translate", "200"): 1,
        ("sampan_requests_total", "/detect", "403"): 1,
        ("sampan_request_seconds_count", "/translate"): 2,
        ("sampan_tokens_total", "en-de", "source"): 12,
        ("sampan_tokens_total", "en-de", "target"): 10,
        ("sampan_texts_total",): 2,
        ("sampan_flags_total", "unknown"): 1,
        ("sampan_flags_total", "loop"): 0,
        ("sampan_queued_requests",): 0,
        ("sampan_loaded_models",): 1,
    }
    assert {name: metrics[name] for name in expected} == expected


def test_the_command_refuses_before_it_opens_the_model(capitals, monkeypatch):
    monkeypatch.setenv("SAMPAN_API_KEY", " ")
    assert "set SAMPAN_API_KEY" in refusal("serve", "-m", "./none", "--host", "0.0.0.0")
    assert "in use" in refusal("serve", "-m", "./none", "--port", capitals.port)
    assert "'.[serve]'" in refusal("serve", "-m", "./none", without=["uvicorn"])
