import functools
import http.server
import threading
from urllib.parse import quote

import pytest


class Site:
    """Wheel lists on loopback, laid out as k2's and torch's own are."""

    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self.k2_list, self.torch_lists = f"{url}/{{device}}.html", f"{url}/whl"

    def add(self, *names):
        for name in names:
            package, version = name.split("-")[:2]
            if package == "k2":
                page, link = "cuda.html" if "+cuda" in name else "cpu.html", f"{self.url}/{name}"
            else:
                build = version.partition("+")[2] or "cpu"
                page, link = f"whl/{build}/{package}/index.html", f"/{quote(name)}"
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
