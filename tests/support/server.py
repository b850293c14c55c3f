"""A server on a thread, and a client that reaches it through sockets on loopback."""

import gc
import http.client
import json
import socket
import threading
import time
from contextlib import closing, contextmanager
from urllib.request import ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families

from sampan.cli.server.api import Api, Settings
from sampan.cli.server.connections import http_server

JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}/"

    def send(self, path, body=None, headers=JSON):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers)
            answer = connection.getresponse()
            assert not answer.getheader("Access-Control-Allow-Origin")
            return answer.status, json.load(answer)

    def post(self, address=None, **parameters):
        """`address` is that of the client, as a proxy would pass it on."""
        headers = JSON | {"X-Forwarded-For": address} if address else JSON
        return self.send("/translate", json.dumps(parameters), headers)

    def languages(self):
        return {language["code"]: language["targets"] for language in self.send("/languages")[1]}

    def metrics(self, key=""):
        """Each sample, by its name and its labels' values."""
        request = Request(f"{self.url}metrics", headers={"Authorization": f"Bearer {key}"})
        with build_opener(ProxyHandler({})).open(request) as answer:
            families = text_string_to_metric_families(answer.read().decode())
        samples = (sample for family in families for sample in family.samples)
        return {(sample.name, *sample.labels.values()): sample.value for sample in samples}

    def text(self, q, **parameters):
        status, answer = self.post(q=q, **parameters)
        assert status == 200, answer
        return answer["translatedText"]

    def begin(self, data):
        """A socket that has sent these bytes."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(data)
        return connection


def raw(body, length=None):
    head = f"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


def answer_on(connection):
    with connection, http.client.HTTPResponse(connection) as answer:
        answer.begin()
        return answer.status, json.load(answer)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def _frozen_objects():
    """As in the command, or each collection would go through all that the tests have imported."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@contextmanager
def serving(translator, key="", **settings):
    with translator, socket.create_server(("127.0.0.1", 0)) as listener, _frozen_objects():
        client = Client(listener.getsockname()[1])
        client.api = Api(translator, Settings(key, **settings))
        client.server = http_server(client.api.application)
        thread = threading.Thread(target=client.server.run, args=[[listener]])
        thread.start()
        try:
            yield client
        finally:
            client.server.should_exit = True
            thread.join(60)
        assert not thread.is_alive()
        assert client.api.queue.requests == client.api.queue.characters == 0
