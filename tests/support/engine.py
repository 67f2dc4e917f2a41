"""A stub of a container engine's HTTP API on loopback. It runs nothing, and records what it is asked to create.

By default it answers as Podman 4.3 did: with Go's name for the processor, and a registry in front of each tag.
"""

import json
import re
from urllib.parse import unquote, urlsplit

from tests.support.server import Handler, Server


class Engine(Server):
    """A fake Docker or Podman engine, with the images, volumes and refusals that a test gives it."""

    def __init__(self):
        super().__init__(EngineHandler)
        self.address = f"tcp://127.0.0.1:{self.server_port}"
        self.info = {"OSType": "linux", "Architecture": "amd64", "NCPU": 4}
        self.info |= dict.fromkeys(["CpuCfsQuota", "MemoryLimit", "SwapLimit", "PidsLimit"], True)
        self.images, self.volumes, self.created, self.removed, self.pulls = [], {}, [], [], 0
        self.refusals = {}
        """For a field of `HostConfig`, the error for a container that has it."""


class EngineHandler(Handler):
    """Answers one request to an `Engine`."""

    def answer(self):
        engine = self.server
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        path = re.sub(r"^/v[\d.]+", "", unquote(urlsplit(self.path).path))
        images = [{"Id": f"sha256:{number}", "RepoTags": [tag]} for number, tag in enumerate(engine.images)]
        if self.command == "DELETE":
            engine.removed.append(path)
        elif path == "/containers/create":
            config = json.loads(body)["HostConfig"]
            for field, message in engine.refusals.items():
                if field in config:
                    return self.send(500, {"message": message})
            engine.created.append(config)
        elif path == "/images/create":
            engine.pulls += 1
            return self.send(500, {"message": "dial tcp: connection refused"})
        elif found := re.fullmatch(r"/images/(.+)/json", path):
            known = [image for image in images if found[1] in image["RepoTags"]]
            return self.send(200, known[0]) if known else self.send(404, {"message": "No such image"})
        usage = {
            "Images": [
                {"Id": str(number), "RepoTags": [tag.rpartition(":")[2]], "Size": 3000, "SharedSize": 1000}
                for number, tag in enumerate(engine.images)
            ],
            "Volumes": [{"Name": name, "Labels": {}, "UsageData": {"Size": 500}} for name in engine.volumes],
        }
        pages = {
            "/version": {"ApiVersion": "1.41"},
            "/info": engine.info,
            "/containers/json": [],
            "/images/json": images,
            "/volumes": {"Volumes": [{"Name": name, "Labels": labels} for name, labels in engine.volumes.items()]},
            "/system/df": usage,
        }
        return self.send(200, pages.get(path, {"Id": "container"}))

    do_GET = do_POST = do_DELETE = answer
