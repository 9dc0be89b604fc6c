# Every target sets up what it needs in .venv. Only Python 3.11 or newer and make must be there.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo install test lint bench schemas pins clean

# In a terminal the demo runs until Ctrl-C. In a script nobody could press that, so it runs once and saves its page.
demo: $(READY)
	@if [ -t 1 ]; then $(BIN)/kubetide demo; else $(BIN)/kubetide demo --once --html .venv/demo.html; fi

install: $(READY)

test: $(READY)
	$(BIN)/pytest $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: $(READY)
	$(BIN)/python -m bench $(ARGS)

schemas: $(READY)
	$(BIN)/python -m tests.schemas.generate
	$(BIN)/python -m tests.cli.settings_page

# Moves every pin to the newest version that pyproject.toml allows.
pins:
	uv pip compile --quiet --upgrade --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

clean:
	rm -rf .venv .cache dist

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "kubetide needs Python 3.11 or newer, and '$(PYTHON)' is missing or older." >&2; \
		echo "Install one, then name it: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv --clear .venv || { \
		echo "Python could not make a virtual environment. On Debian or Ubuntu: sudo apt install python3-venv" >&2; exit 1; }
	@echo "Installing kubetide and its dependencies in .venv; the first time takes about a minute."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@
