# PYTHON=python3.12 chooses the interpreter of a new .venv.
# K2_OPTIONS=--cpu is passed on to `k2mdd install-k2`, and PYTEST_OPTIONS to pytest.

BIN := .venv/bin
# 3.11 first: it alone has a k2 on PyPI, for when k2's own wheel list is out of reach.
PYTHON ?= $(shell for python in python3.11 python3 python3.12 python3.13 python3.14 python; do \
	$$python -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)

# The tested versions, so that nobody's new release can break the build.
export PIP_CONSTRAINT += constraints.txt

.PHONY: install demo test lint cuda
.NOTPARALLEL:

install: .venv/.installed

demo: install
	@$(BIN)/k2mdd demo

test: install
	$(BIN)/python -m pytest $(PYTEST_OPTIONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

cuda: install
	@[ -n "$(CORPUS)" ] || { echo "Name some Mandarin sentences: make cuda CORPUS=TABLE" >&2; exit 2; }
	$(BIN)/python benchmarks/library.py "$(CORPUS)" --device cuda
	$(BIN)/python -m pytest -k cuda $(PYTEST_OPTIONS)

# Only a .venv that this rule made and did not finish is ever deleted.
.venv/.installed: pyproject.toml constraints.txt
	@if [ -e .venv/.unfinished ]; then rm -rf .venv; fi
	@if [ ! -e .venv ]; then \
		python="$(PYTHON)"; \
		[ -n "$$python" ] || { echo "Install Python 3.11 or later with venv (python3-venv on Debian), or set PYTHON." >&2; exit 2; }; \
		echo "Building .venv with $$python"; \
		mkdir .venv && touch .venv/.unfinished && "$$python" -m venv .venv; \
	fi
	@[ -x $(BIN)/python ] || { echo ".venv has no Python; delete it and run make again." >&2; exit 2; }
	@$(BIN)/python -m k2mdd install-k2 --yes $(K2_OPTIONS)
	@rm -f .venv/.unfinished
	@echo "Installing k2mdd and its other dependencies"
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip >/dev/null
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]' \
		$$($(BIN)/python -m pip list --disable-pip-version-check --format=freeze | grep -E '^(torch|numpy)==')
	@$(BIN)/python -m compileall -q k2mdd # which pip does only for an install that is not editable
	@touch $@
