# make quick   a small real experiment, to results/quick/paper.pdf
# make test    lint, types and tests
# make setup   only the set-up that both begin with

PYTHON ?= python3
CORES ?= 2
BIN := .venv/bin
DEBIAN_PACKAGES := latexmk texlive-latex-base texlive-latex-recommended texlive-fonts-recommended \
	dataset-fashion-mnist
SNAKEFILES := Snakefile workflow/rules

.PHONY: quick test pytest lint benchmark setup system-packages

quick: setup
	$(BIN)/snakemake --cores $(CORES) --configfile workflow/presets/quick.yaml
	@echo "The report is results/quick/paper.pdf, and results/quick/index.html shows every run."

test: lint pytest

pytest: system-packages .venv/with-test
	$(BIN)/pytest --numprocesses $(CORES) --dist loadfile

lint: system-packages .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check $(SNAKEFILES)
	$(BIN)/snakemake --lint

benchmark: .venv/with-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

setup: system-packages .venv/ready

system-packages:
	@if command -v apt-get >/dev/null; then \
		missing=$$(for name in $(DEBIAN_PACKAGES); do \
			dpkg-query -W -f='$${Status}' $$name 2>/dev/null | grep -q 'ok installed' || echo $$name; \
		done); \
		[ -n "$$missing" ] || exit 0; \
		echo "Installing with apt-get, as root:" $$missing; \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -q && $$sudo env DEBIAN_FRONTEND=noninteractive \
			apt-get install -y -q --no-install-recommends $$missing && exit 0; \
	fi; \
	command -v latexmk >/dev/null || { \
		echo "The PDF needs latexmk. Install TeX Live with its recommended packages and fonts" \
			"(on macOS, MacTeX), then run make again." >&2; \
		exit 1; \
	}

.venv/ready: pyproject.toml envs/rsvae.yaml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11, 4) and \
		"rsvae needs Python 3.11.4 or newer: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	sed -n '/==/s/^ *- //p' envs/rsvae.yaml > .venv/pins.txt
	$(BIN)/pip install --quiet --constraint .venv/pins.txt --editable .
	touch $@

.venv/with-%: .venv/ready
	$(BIN)/pip install --quiet --constraint .venv/pins.txt --editable '.[$*]'
	touch $@
