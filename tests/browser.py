"""Headless Chromium, through the pipe of its DevTools protocol."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path


class Page:
    def __init__(self, commands, replies):
        self.commands, self.replies, self.unread = commands, replies, b""
        self.session, self.events = {}, []

    def call(self, method, **parameters):
        command = {"id": 1, "method": method, "params": parameters, **self.session}
        os.write(self.commands, json.dumps(command).encode() + b"\0")
        while "id" not in (message := self.receive()):
            self.events.append(message)
        return message["result"]

    def receive(self):
        while b"\0" not in self.unread:
            more = os.read(self.replies, 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def value(self, script):
        result = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def wait_for(self, condition):
        self.value(f"new Promise(done => setInterval(() => ({condition}) && done(), 20))")

    def load(self, path):
        self.call("Page.navigate", url=Path(path).absolute().as_uri())
        while self.receive_event()["method"] != "Page.loadEventFired":
            pass

    def receive_event(self):
        self.events.append(self.receive())
        return self.events[-1]

    def troubles(self):
        """Errors of scripts, dialogs, and anything that the page has tried to load."""
        kinds = ["Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"]
        requests = [it for it in self.events if it["method"] == "Network.requestWillBeSent"]
        return [it for it in self.events if it["method"] in kinds] + requests[1:]


@contextmanager
def opened(path):
    (their_commands, commands), (replies, their_replies) = os.pipe(), os.pipe()
    flags = ["--headless", "--remote-debugging-pipe", "--user-data-dir=chromium", "--disable-gpu"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    # Its sandbox needs user namespaces, which containers often refuse, and the page is our own.
    flags += ["--no-sandbox"]
    shell = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *flags]
    with subprocess.Popen(shell, stdin=their_commands, stdout=their_replies):
        os.close(their_commands)
        os.close(their_replies)
        try:
            page = Page(commands, replies)
            target = page.call("Target.createTarget", url="about:blank")
            page.session = page.call("Target.attachToTarget", **target, flatten=True)
            for domain in ["Page", "Runtime", "Log", "Network"]:
                page.call(f"{domain}.enable")
            page.load(path)
            yield page
            assert page.troubles() == []
        finally:
            # It ends with its commands.
            os.close(commands)
            os.close(replies)
