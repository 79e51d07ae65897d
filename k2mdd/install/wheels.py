"""Reads the pages on which k2 and torch list their wheels."""

import html
import http.client
import re
import urllib.request
from dataclasses import dataclass, field
from urllib.parse import unquote, urljoin, urlsplit

from k2mdd import __version__
from k2mdd.install.machine import Machine, Version, parse_version

K2_LIST = "https://k2-fsa.github.io/k2/{device}.html"

_TIMEOUT_SECONDS = 20
_LINK = re.compile(r"""href=["']([^"']+)""")
_NAME = re.compile(r"(\w+)-([\w.+]+)(?:-\d\w*)?-([\w.]+-\w+-[\w.]+)\.whl")
# Builds for a nightly torch ("torch2.5.0.dev20240723") do not match, on purpose.
_K2_VERSION = re.compile(r"([\d.]*\d)(?:\.dev(\d+))?\+(?:cpu|cuda(\d+\.\d+))\.torch([\d.]+)")
_RELEASE = re.compile(r"[\d.]+(\+(cpu|cu\d+))?")


class ListError(OSError):
    """A wheel list cannot be read."""


@dataclass(frozen=True)
class Wheel:
    name: str
    version: str
    url: str = ""  # empty for a wheel in pip's index


@dataclass(frozen=True, order=True)
class K2Build:
    """Sorts oldest first."""

    torch: Version
    cuda: Version  # empty for a CPU build
    release: Version  # with the date of the build
    wheel: Wheel = field(compare=False)


class WheelLists:
    """The wheels that run on one machine. Each page is fetched once, when first needed."""

    def __init__(self, machine: Machine, k2_list: str = K2_LIST) -> None:
        self._machine, self._k2_list = machine, k2_list
        self._pages: dict[str, list[Wheel]] = {}

    def k2_builds(self, cuda: bool) -> list[K2Build]:
        """Newest first."""
        builds = []
        for wheel in self._read(self._k2_list.replace("{device}", "cuda" if cuda else "cpu")):
            match = _K2_VERSION.fullmatch(wheel.version)
            if wheel.name == "k2" and match and bool(match[3]) == cuda:
                release, date, toolkit, torch = map(parse_version, match.groups(""))
                builds.append(K2Build(torch, toolkit, release + date, wheel))
        return sorted(builds, reverse=True)

    def releases(self, name: str, url: str) -> dict[Version, Wheel]:
        return {
            parse_version(wheel.version): wheel
            for wheel in self._read(url)
            if wheel.name == name and _RELEASE.fullmatch(wheel.version)
        }

    def _read(self, url: str) -> list[Wheel]:
        if url not in self._pages:
            self._pages[url] = [w for w, tags in _fetch(url) if self._machine.runs(tags)]
        return self._pages[url]


def _fetch(url: str) -> list[tuple[Wheel, str]]:
    request = urllib.request.Request(url, headers={"User-Agent": f"k2mdd/{__version__}"})
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            page, base = response.read().decode(errors="replace"), response.url
    except (OSError, http.client.HTTPException) as error:
        raise ListError(f"cannot reach {url} ({getattr(error, 'reason', error)})") from None
    wheels = []
    for link in _LINK.findall(page):
        address = urljoin(base, html.unescape(link))
        if match := _NAME.fullmatch(unquote(urlsplit(address).path.rpartition("/")[2])):
            wheels.append((Wheel(match[1], match[2], address), match[3]))
    if not wheels:  # such as the login page of a hotel's network
        raise ListError(f"{url} lists no wheels")
    return wheels
