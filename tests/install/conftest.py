import functools
import http.server
import os
import threading
import zipfile
from urllib.parse import quote

import pytest


class Site:
    """Wheel lists on loopback, laid out as k2's and torch's own are, and an index for pip."""

    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self.k2_list, self.torch_lists = f"{url}/{{device}}.html", f"{url}/whl"
        self.pip_settings = {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{url}/simple",
            "PIP_NO_CACHE_DIR": "1",
        }

    def build(self, name, version, code="", needs="", tags="py3-none-any", module=""):
        path, info = self.folder / f"{name}-{version}-{tags}.whl", f"{name}-{version}.dist-info"
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(module or f"{name}.py", code)
            wheel.writestr(f"{info}/METADATA", about + (needs and f"Requires-Dist: {needs}\n"))
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
        return path.name

    def publish(self, package, *arguments, **named):
        name = self.build(package, *arguments, **named)
        self._link(f"simple/{package}/index.html", f"/{quote(name)}", name)

    def add(self, *names):
        for name in names:
            package, version = name.split("-")[:2]
            if package == "k2":
                page, link = "cuda.html" if "+cuda" in name else "cpu.html", f"{self.url}/{name}"
            else:
                build = version.partition("+")[2] or "cpu"
                page, link = f"whl/{build}/{package}/index.html", f"/{quote(name)}"
            self._link(page, link, name)

    def _link(self, page, link, name):
        (self.folder / page).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / page).open("a") as file:
            file.write(f'<a href="{link}">{name}</a><br/>\n')


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    folder = tmp_path / "site"
    folder.mkdir()
    handler = functools.partial(QuietHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield Site(folder, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
