"""The whole command, with real pip, in new environments. The wheels are tiny stand-ins."""

import os
import pty
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest

import k2mdd
from k2mdd.install.machine import this_machine
from k2mdd.install.probe import probe

TAGS = "cp{0}{1}-cp{0}{1}-".format(*sys.version_info) + sysconfig.get_platform().translate(
    str.maketrans("-.", "__")
)
K2 = "with_cuda = False\nctc_graph = list"
TORCH = """
from types import SimpleNamespace
version = SimpleNamespace(cuda=None)
zeros = lambda size: SimpleNamespace(numpy=lambda: __import__("numpy"))
"""


class Environment:
    """A virtual environment without pip, as uv makes them."""

    def __init__(self, folder, site):
        venv.create(folder / "venv", symlinks=True)
        self.python = str(folder / "venv/bin/python")
        self.packages = next((folder / "venv").glob("lib/*/site-packages"))
        self.options = ["--wheel-list", site.k2_list]
        self.torch_lists = ["--torch-lists", site.torch_lists]
        self.pip_settings = site.pip_settings

    def borrow_pip(self):
        """Much quicker than ensurepip, which compiles it."""
        pip = metadata.distribution("pip")
        for name in ("pip", f"pip-{pip.version}.dist-info"):
            (self.packages / name).symlink_to(pip.locate_file(name))

    def k2mdd(self, *arguments, stdin=subprocess.DEVNULL):
        settings = {
            "PATH": "",
            **self.pip_settings,
            "PYTHONPATH": str(Path(k2mdd.__file__).parents[1]),
            "no_proxy": "*",
        }
        command = [self.python, "-m", "k2mdd", *arguments]
        return subprocess.run(command, env=settings, stdin=stdin, capture_output=True, text=True)

    def install(self, *arguments, **named):
        return self.k2mdd("install-k2", *self.options, *arguments, **named)


@pytest.fixture
def environment(tmp_path, site):
    environment = Environment(tmp_path, site)
    for name, version, code in [
        ("k2", "1.24.4.dev20250101+cpu.torch2.2.2", K2),
        ("torch", "2.2.2+cpu", TORCH),
        ("torchaudio", "2.2.2+cpu", ""),
    ]:
        site.add(site.build(name, version, code, tags=TAGS))
    for name, version, needs in [
        ("torch", "2.9.0", ""),
        ("torchaudio", "2.2.2", ""),
        ("lhotse", "1.33.0", "torch"),
        ("numpy", "1.26.4", ""),
        ("numpy", "2.4.0", ""),
        ("scipy", "1.17.0", "numpy"),
        ("scipy", "1.18.0", "numpy>=2"),
        ("graphviz", "0.21", ""),
        ("urllib3", "2.0", ""),
    ]:
        site.publish(name, version, needs=needs)
    site.publish("torch", "2.2.2", TORCH)
    return environment


def test_it_installs_from_pips_index_then_leaves_alone(environment):
    first = environment.install("--yes")
    assert first.returncode == 0, first.stderr
    assert "install pip\n  install torch 2.2.2\n" in first.stdout
    versions = probe(environment.python).versions
    chosen = [versions[name] for name in ("torch", "torchaudio", "numpy", "scipy")]
    assert chosen == ["2.2.2", "2.2.2", "1.26.4", "1.17.0"]

    again = environment.install()
    assert (again.returncode, again.stdout.count("\n")) == (0, 1)


def test_a_crashing_torch_is_replaced_but_a_bad_k2_is_not_called_a_success(environment, site):
    environment.borrow_pip()
    broken = site.build("torch", "2.2.2+cpu", "import os; os._exit(139)")
    shutil.unpack_archive(site.folder / broken, environment.packages, "zip")
    code = "raise ImportError('undefined symbol')"
    k2 = site.build("k2", "1.24.4.dev20260101+cpu.torch2.2.2", code, tags=TAGS)
    shutil.unpack_archive(site.folder / k2, environment.packages, "zip")
    site.add(k2)
    result = environment.install("--yes", *environment.torch_lists)
    assert "crashed" in result.stdout
    assert probe(environment.python).torch_build == "cpu"
    assert result.returncode == 2
    assert "undefined symbol" in result.stderr.splitlines()[-1]


@pytest.mark.skipif(
    not this_machine().runs("cp311-cp311-linux_x86_64"), reason="PyPI has no k2 for this machine"
)
def test_the_fallback_refuses_another_file_before_it_changes_anything(environment, site):
    environment.borrow_pip()
    (site.folder / "cpu.html").unlink()
    site.publish("k2", "1.23.4", K2)
    site.publish("torch", "1.13.1", TORCH)
    result = environment.install("--yes")
    assert "Cannot reach" in result.stdout
    assert result.returncode == 2
    assert "DO NOT MATCH THE HASHES" in result.stderr
    assert set(probe(environment.python).versions) == {"pip"}


def test_without_a_terminal_it_shows_the_plan_and_refuses(environment):
    result = environment.install(*environment.torch_lists)
    assert "install k2 1.24.4" in result.stdout
    assert (result.returncode, "--yes" in result.stderr) == (2, True)
    assert not list(environment.packages.iterdir())


@pytest.mark.parametrize("answer", [b"n\n", b"\n"])
def test_only_yes_is_consent(environment, answer):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    result = environment.install(*environment.torch_lists, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert result.stdout.endswith("[y/N] ")
    assert result.returncode == 2
    assert not list(environment.packages.iterdir())


@pytest.mark.parametrize("option", [("--cuda", "cu128"), ("--wheel-list", "no-such-page.html")])
def test_a_mistyped_option_is_named(environment, option):
    result = environment.install("--yes", *option)
    assert result.returncode == 2
    assert option[1] in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("sys.modules['k2'] = None", "k2"),
        ("sys.modules['torch'] = None", "torch"),
        ("import torch; torch.__version__ = '1.2.3'", "1.2.3"),
    ],
)
def test_a_missing_or_mismatched_k2_gives_one_line_with_the_fix(fault, cause):
    script = f"import sys; {fault}; from k2mdd.cli import main; sys.exit(main(['demo']))"
    root = Path(k2mdd.__file__).parents[1]
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, text=True
    )
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert cause in line.partition("(")[2]
    assert line.endswith("run: k2mdd install-k2")
