# make quick   a small real experiment, to results/quick/paper.pdf
# make test    lint, types and tests
# make quick-test   only the tests that start no workflow
# make setup   only the set-up that all of these begin with
#              TORCH=cu126 takes the build for older GPUs and drivers, and TORCH=cpu the small one

PYTHON ?= python3
CORES ?= 2
TORCH ?=
BIN := .venv/bin
DEBIAN_PACKAGES := latexmk texlive-latex-base texlive-latex-recommended texlive-fonts-recommended \
	dataset-fashion-mnist
SNAKEFILES := Snakefile workflow/rules

.PHONY: quick test quick-test test-lowest pytest lint benchmark setup system-packages supported torch-build

quick: setup
	$(BIN)/snakemake --cores $(CORES) --configfile workflow/presets/quick.yaml
	@echo "The report is results/quick/paper.pdf, and results/quick/index.html shows every run."

test: lint pytest

pytest: system-packages .venv/with-test
	$(BIN)/pytest --numprocesses $(CORES) --dist loadfile

quick-test: .venv/with-test
	$(BIN)/pytest --numprocesses $(CORES) -m "not end_to_end"

test-lowest: system-packages
	PYTHON=$(PYTHON) CORES=$(CORES) .ci/lowest-versions

lint: system-packages .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check $(SNAKEFILES)
	$(BIN)/snakemake --lint

# Needs Graphviz.
docs/rules.svg: Snakefile workflow/rules/*.smk .venv/ready
	$(BIN)/snakemake figure3 figure4 models_table --rulegraph --config experiment=graph \
		datasets=fashion_mnist 'models=[rs, rs_author]' 'features=[inception, classifier]' \
		device=cpu | dot -Tsvg > $@

benchmark: .venv/with-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

setup: system-packages .venv/ready

# The systems for which the pins in envs/rsvae.yaml have wheels.
define SUPPORTED
import platform, sys
if not (3, 11, 4) <= sys.version_info < (3, 15):
    sys.exit("rsvae needs Python 3.11.4 to 3.14, not %s: try make PYTHON=python3.12" % platform.python_version())
if sys.platform == "darwin" and (platform.machine() != "arm64" or int(platform.mac_ver()[0].split(".")[0]) < 14):
    sys.exit("The pinned torch needs macOS 14 or newer on Apple silicon, and a Python built for it.")
endef
export SUPPORTED

supported:
	@$(PYTHON) -c "$$SUPPORTED"

system-packages: | supported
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

# The choice of TORCH is remembered, and a new one installs again.
BUILD := $(or $(TORCH),$(shell cat .venv/torch-build 2>/dev/null))
ifneq ($(BUILD),$(shell cat .venv/torch-build 2>/dev/null))
.venv/ready: torch-build
endif

.venv/ready: pyproject.toml envs/rsvae.yaml | supported
	@case "$(BUILD)" in ""|cpu|cu126|cu130) ;; *) echo "TORCH is cpu, cu126 or cu130" >&2; exit 1;; esac
	$(PYTHON) -m venv .venv
	sed -n '/==/s/^ *- //p' envs/rsvae.yaml > .venv/pins.txt
ifneq ($(BUILD),)
	$(BIN)/pip install --quiet --index-url https://download.pytorch.org/whl/$(BUILD) \
		$$(sed -n -E 's/^torch(vision)?==.*/&+$(BUILD)/p' .venv/pins.txt)
	echo $(BUILD) > .venv/torch-build
endif
	$(BIN)/pip install --quiet --constraint .venv/pins.txt --editable .
	touch $@

.venv/with-%: .venv/ready
	$(BIN)/pip install --quiet --constraint .venv/pins.txt --editable '.[$*]'
	touch $@
