"""A real `lumberyard serve`, in a process of its own."""

import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager


class Served:
    def __init__(self, process, port):
        self.process, self.port, self.url = process, port, f"http://127.0.0.1:{port}"

    def call(self, path, body=None, **headers):
        """The status, and the answer: parsed, if it is JSON."""
        link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        link.request(
            "GET" if body is None else "POST", path, content, {x.replace("_", "-"): y for x, y in headers.items()}
        )
        response = link.getresponse()
        answer = response.read()
        link.close()
        return response.status, json.loads(answer) if answer and "json" in response.getheader(
            "Content-Type"
        ) else answer


@contextmanager
def serving(location, *flags):
    with tempfile.NamedTemporaryFile("r") as log, open(log.name, "w") as writing:  # noqa: PTH123
        command = [sys.executable, "-m", "lumberyard", "serve", location, "--port", "0", *map(str, flags)]
        process = subprocess.Popen(command, stderr=writing)
        try:
            text = ""
            while not (found := re.search(r"at http://.*:(\d+)\n", text := text + log.read())):
                assert process.poll() is None, text
                time.sleep(0.02)
            yield Served(process, int(found[1]))
        finally:
            process.terminate()
            process.wait(60)
        text = log.read()
        assert "Traceback" not in text, text
