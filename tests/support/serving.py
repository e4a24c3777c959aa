"""A real `lumberyard serve`, in a process of its own."""

import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil


class Served:
    def __init__(self, process, port):
        self.process, self.port, self.url = process, port, f"http://127.0.0.1:{port}"

    def call(self, path, body=None, **headers):
        """The status, and the answer: parsed, if it is JSON."""
        link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        link.request("GET" if body is None else "POST", path, content, headers)
        response = link.getresponse()
        answer = response.read()
        link.close()
        is_json = answer and "json" in response.getheader("Content-Type")
        return response.status, json.loads(answer) if is_json else answer

    def metric(self, name):
        return float(re.search(rf"^lumberyard_{name} (.*)", self.call("/metrics")[1].decode(), re.MULTILINE)[1])

    def workers(self):
        """Their process ids."""
        return [child.pid for child in psutil.Process(self.process.pid).children()]


@contextmanager
def serving(location, *flags, open_files=None):
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,  # a worker may still have the log open
        Path(folder, "log").open("w") as writing,
        Path(folder, "log").open(encoding="utf-8") as log,
    ):
        command = [sys.executable, "-m", "lumberyard", "serve", location, "--port", "0", *map(str, flags)]
        if open_files:
            command = ["sh", "-c", f'ulimit -n {open_files} && exec "$@"', "sh", *command]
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
