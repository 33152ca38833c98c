PYTHON ?= python3
# Relative, so that the checkout's path may hold spaces and have any length.
BIN := .venv/bin
CONDOR := $(BIN)/python -m jupyter_condor
PYTEST := $(BIN)/python -m pytest
# The tests spend much of their time waiting for daemons, so there are more workers than cores.
WORKERS ?= 4
IN_PARALLEL := -n $(WORKERS) --dist loadfile --no-loadscope-reorder
# The Debian suite that has the newest HTCondor.
NEWEST ?= forky
NPM := PATH="$$PWD/$(BIN):$$PATH" && cd labextension && npm run --silent
SOURCES := pyproject.toml $(wildcard labextension/package*.json labextension/s*/*.* labextension/src/*/*)

# Whatever site this machine belongs to, these targets use the personal pool.
export JUPYTER_CONDOR_POOL := personal
unexport CONDOR_CONFIG
# Many images set this. Each of the tests' thousands of processes would then compile our code again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo lab site test-fast test-typescript test test-slow test-newest test-guest test-packaging soak
.PHONY: test-packages ssh-packages programs newest-programs bytecode guest-packages guest-image lint bench clean

demo: .venv/installed
	$(CONDOR) demo

lab: .venv/installed
	$(CONDOR) pool start
	$(CONDOR) kernel add condor --sys-prefix --memory 1GB
	@echo "The pool keeps running after JupyterLab stops. To stop it, run: $(BIN)/jupyter-condor pool stop"
	PATH="$$PWD/$(BIN):$$PATH" $(BIN)/python -m jupyterlab --allow-root $(LAB_FLAGS) examples/tour.ipynb

site: .venv/installed-dev
	$(BIN)/python tests/site_lab.py $(SITE_FLAGS)

test-fast: test-typescript
	$(PYTEST) tests/unit -m "not slow" $(PYTEST_FLAGS)

test-typescript: .venv/installed-dev
	$(NPM) test

test: test-typescript test-packages
	$(PYTEST) $(IN_PARALLEL) -m "not slow" $(PYTEST_FLAGS)

test-slow: .venv/installed-dev test-packages ssh-packages
	sh scripts/system-packages nftables qemu-user libc6-arm64-cross
	$(PYTEST) $(IN_PARALLEL) -m slow $(PYTEST_FLAGS)

# tests/newest.py lists its tests. They share one process, because each process starts a pool.
test-newest: test-packages newest-programs
	TEST_HTCONDOR=$(NEWEST) $(PYTEST) -p newest -m newest $(PYTEST_FLAGS)

test-guest: .venv/installed-dev guest-packages
	$(PYTEST) tests/guest --timeout 1500 $(PYTEST_FLAGS)

test-packaging: .venv/installed-dev test-packages
	sh scripts/system-packages mmdebstrap debian-archive-keyring
	$(PYTEST) tests/packaging -n 2 --dist loadfile --timeout 1500 $(PYTEST_FLAGS)

# SOAK_SEED picks the order and length of the faults, and SOAK_ROUNDS how often each comes.
# Its tests mostly wait, so they all run side by side.
soak: .venv/installed-dev test-packages ssh-packages
	$(PYTEST) tests/soak -s -p no:schemathesis -n $(if $(filter 1,$(SOAK_ROUNDS)),3,4) $(PYTEST_FLAGS)

# The tests need these. .ci/run prepares them side by side.
test-packages: .venv/build-tools
	sh scripts/system-packages chromium-headless-shell libatomic1 fonts-dejavu-core curl iproute2 \
		openssl krb5-kdc krb5-admin-server krb5-user heimdal-kcm voms-clients

# `make test` does without them, because Debian starts an sshd that it installs.
ssh-packages:
	sh scripts/system-packages openssh-client openssh-server tcsh

programs: .venv/installed-dev
	$(CONDOR) pool install

newest-programs: .venv/installed-dev
	$(BIN)/python -c 'from jupyter_condor.personal import programs, progress; programs.from_debian("$(NEWEST)", progress.silent)'

# Otherwise each test process that starts early compiles the same modules.
bytecode: .venv/installed-dev
	$(PYTEST) --collect-only --quiet --quiet >/dev/null
	$(BIN)/python -c 'import ipykernel.debugger, ipykernel.kernelapp, jupyterlab.labapp, nbconvert'

guest-packages: .venv/build-tools
	sh scripts/system-packages qemu-system-x86 qemu-utils mmdebstrap debian-archive-keyring cpio \
		xz-utils e2fsprogs openssh-client

guest-image: .venv/installed-dev guest-packages
	$(BIN)/python tests/guest/image.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(NPM) lint

bench: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	$(BIN)/python benchmarks/small_delays.py
	$(BIN)/python benchmarks/start_up.py
	$(BIN)/python benchmarks/kernels.py
	$(BIN)/python benchmarks/python_work.py
	$(BIN)/python benchmarks/libraries.py
	$(BIN)/python benchmarks/claims.py
	$(BIN)/python benchmarks/pipelines.py
	$(BIN)/python benchmarks/environments.py
	$(BIN)/python benchmarks/over_ssh.py
	$(BIN)/python benchmarks/large_submit.py
	$(BIN)/python benchmarks/large_queue.py
	$(BIN)/python benchmarks/large_history.py
	$(BIN)/python benchmarks/batch_report.py
	$(BIN)/python benchmarks/growth.py

clean:
	rm -rf .venv labextension/node_modules labextension/lib labextension/dist jupyter_condor/static

.venv/created:
	sh scripts/make-venv "$(PYTHON)" .venv
	touch $@

.venv/installed: .venv/created $(SOURCES)
	@echo "Installing jupyter-condor into .venv. This takes a minute or two."
	$(BIN)/python -m pip install --quiet --editable ".[lab]"
	touch $@

.venv/build-tools: .venv/created
	sh scripts/system-packages gcc libc6-dev libkrb5-dev $$($(BIN)/python -c 'import sys; print("python3-dev" * (sys.base_prefix == "/usr"))')
	touch $@

.venv/installed-dev: .venv/build-tools $(SOURCES)
	@echo "Installing jupyter-condor and its test tools into .venv."
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	@# This package is optional, and importing it takes three quarters of each Jupyter server's start.
	$(BIN)/python -m pip uninstall --quiet --yes rfc3987-syntax
	touch $@ .venv/installed
