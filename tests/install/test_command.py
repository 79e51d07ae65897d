"""The whole command, with real pip, in new environments. The wheels are tiny stand-ins."""

import os
import pty
import subprocess
import sys
import sysconfig
import venv
import zipfile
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


def build_wheel(folder, name, version, code="", needs="", tags="py3-none-any"):
    path, info = folder / f"{name}-{version}-{tags}.whl", f"{name}-{version}.dist-info"
    about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", code)
        wheel.writestr(f"{info}/METADATA", about + (needs and f"Requires-Dist: {needs}\n"))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path.name


class Environment:
    """A virtual environment without pip, as uv makes them, and a folder in place of PyPI."""

    def __init__(self, folder, site):
        venv.create(folder / "venv", symlinks=True)
        self.python = str(folder / "venv/bin/python")
        self.packages = next((folder / "venv").glob("lib/*/site-packages"))
        self.index = folder / "index"
        self.index.mkdir()
        self.options = ["--wheel-list", site.k2_list, "--torch-lists", site.torch_lists]

    def k2mdd(self, *arguments, stdin=subprocess.DEVNULL):
        settings = {
            "PATH": "",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_NO_CACHE_DIR": "1",
            "PIP_FIND_LINKS": self.index.as_uri(),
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
        site.add(build_wheel(site.folder, name, version, code, tags=TAGS))
    for name, version, needs in [
        ("torch", "2.9.0", ""),
        ("lhotse", "1.33.0", "torch"),
        ("numpy", "1.26.4", ""),
        ("numpy", "2.4.0", ""),
        ("scipy", "1.17.0", "numpy"),
        ("scipy", "1.18.0", "numpy>=2"),
        ("graphviz", "0.21", ""),
        ("urllib3", "2.0", ""),
    ]:
        build_wheel(environment.index, name, version, needs=needs)
    return environment


def test_it_installs_then_leaves_alone_then_mends(environment):
    first = environment.install("--yes")
    assert first.returncode == 0, first.stderr
    assert "install torch 2.2.2+cpu" in first.stdout
    stack = probe(environment.python)
    chosen = [stack.versions[name] for name in ("torch", "torchaudio", "numpy", "scipy")]
    assert chosen == ["2.2.2+cpu", "2.2.2+cpu", "1.26.4", "1.17.0"]

    again = environment.install()
    assert (again.returncode, again.stdout.count("\n")) == (0, 1)

    for damaged in ("k2.py", "torch.py"):
        (environment.packages / damaged).write_text("import os; os._exit(139)")
    mended = environment.install("--yes")
    assert "crashed" in mended.stdout
    assert mended.returncode == 0, mended.stderr
    assert probe(environment.python) == stack


def test_a_k2_that_does_not_load_is_not_called_a_success(environment, site):
    code = "raise ImportError('undefined symbol')"
    site.add(build_wheel(site.folder, "k2", "1.24.4.dev20260101+cpu.torch2.2.2", code, tags=TAGS))
    result = environment.install("--yes")
    assert result.returncode == 2
    assert "undefined symbol" in result.stderr.splitlines()[-1]


@pytest.mark.skipif(
    not this_machine().runs("cp311-cp311-linux_x86_64"), reason="PyPI has no k2 for this machine"
)
def test_the_fallback_refuses_another_file_before_it_changes_anything(environment, site):
    (site.folder / "cpu.html").unlink()
    build_wheel(environment.index, "k2", "1.23.4", K2)
    build_wheel(environment.index, "torch", "1.13.1", TORCH)
    result = environment.install("--yes")
    assert "Cannot reach" in result.stdout
    assert result.returncode == 2
    assert "DO NOT MATCH THE HASHES" in result.stderr
    assert set(probe(environment.python).versions) == {"pip"}


def test_without_a_terminal_it_shows_the_plan_and_refuses(environment):
    result = environment.install()
    assert "install k2 1.24.4" in result.stdout
    assert (result.returncode, "--yes" in result.stderr) == (2, True)
    assert not list(environment.packages.iterdir())


@pytest.mark.parametrize("answer", [b"n\n", b"\n"])
def test_only_yes_is_consent(environment, answer):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    result = environment.install(stdin=terminal)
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
