"""Real pip, with an index on loopback."""

import json
import os

import pytest

from k2mdd.install import index as index_module
from k2mdd.install.index import PipIndex
from k2mdd.runtime import SetupError


@pytest.fixture
def index(site, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    for name, value in site.pip_settings.items():
        monkeypatch.setenv(name, value)
    return PipIndex(tmp_path)


def test_it_reads_the_plain_build_and_not_a_labelled_one(index, site):
    site.publish("torch", "2.11.0", needs="cuda-toolkit==13.0.2")
    site.publish("torch", "2.11.0+cpu")
    site.publish("torch", "2.12.0", tags="cp39-cp39-win32")
    assert index.versions("torch") == ["2.11.0+cpu", "2.11.0"]
    assert index.requirements("torch", "2.11.0") == ["cuda-toolkit==13.0.2"]


def test_an_old_pip_leaves_the_look_up_to_a_newer_one(index, site, monkeypatch):
    monkeypatch.setattr(index_module, "_FRUGAL_PIP", "999")
    report = json.dumps({"install": [{"metadata": {"requires_dist": ["from-the-new-pip"]}}]})
    site.publish("pip", "999", f"print({report!r})", module="pip/__main__.py")
    assert index.requirements("torch", "2.11.0") == ["from-the-new-pip"]


def test_an_index_without_torch_is_named(index):
    with pytest.raises(SetupError, match=r"cannot get torch .*No matching.* --torch-lists"):
        index.versions("torch")
