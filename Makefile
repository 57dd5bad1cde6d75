# Each target works alone in a fresh clone, and installs what it needs into .venv.

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint requirements/constraints.txt
PROTOC := .venv-floor/bin/python -m grpc_tools.protoc -Iprotos/envserver/v1 envserver.proto

CPP_PACKAGES := g++ cmake ninja-build libgrpc++-dev libprotobuf-dev protobuf-compiler-grpc \
	libmsgpack-cxx-dev libcli11-dev libspdlog-dev libgtest-dev nlohmann-json3-dev \
	libtomlplusplus-dev zlib1g-dev libssl-dev
CPP_FILES = $(shell find cpp_client envserver/core examples/simulators fuzz -name '*.cc' -o -name '*.h')
CORE_INCLUDES = $(shell $(BIN)/python -c 'import numpy, sysconfig; \
	print("-isystem", numpy.get_include(), "-isystem", sysconfig.get_path("include"))')

CORE_FILES := $(wildcard envserver/core/*.h envserver/core/*.cc)

PAGE := viewer/page

MICROMAMBA ?= micromamba
CONDA_ENVS := .venv-conda-3.10 .venv-conda-newest
PACKAGE_FILES = $(shell find envserver agentclient -name __pycache__ -prune -o -type f -print)

.PHONY: train setup cpp viewer view hub hub-setup docs test test-setup test-all test-all-setup lint \
	lint-cpp lint-core format protos fuzz bench

train: .venv/.train
	$(BIN)/agentclient train --algo ppo --env CartPole-v1

setup: .venv/.dev

cpp: .venv/.cpp
	scripts/system-packages $(CPP_PACKAGES)
	cmake -S cpp_client -B build/cpp -G Ninja --log-level=WARNING -DAGENTCLIENT_TESTS=ON \
		-DPython_EXECUTABLE=$(abspath $(BIN)/python) -DCMAKE_INSTALL_PREFIX=$(abspath .venv) \
		-DCMAKE_INSTALL_MESSAGE=NEVER $(CMAKE_FLAGS)
	cmake --build build/cpp --target install

viewer: .venv/.viewer $(PAGE)/node_modules/.package-lock.json
	npm --prefix $(PAGE) run --silent build

view: viewer .venv/.train
	$(PIP) --editable '.[mujoco]' 'gymnasium[classic-control,toy-text]'
	$(BIN)/python examples/view.py

hub: hub-setup
	exec $(BIN)/envhub $(HUB_FLAGS)

# Bytecode is compiled ahead, because the hub's accounts may not write it.
hub-setup: viewer .venv/.hub $(BIN)/configurable-http-proxy
	-scripts/system-packages libosmesa6 libgl1
	$(BIN)/python -m compileall -q -x templates envserver agentclient viewer/envviewer hub/envhub

# The manual as a site. A warning or a dead link is an error.
docs: .venv/.docs
	$(BIN)/sphinx-build -q -E -W --keep-going -c docs -d build/doctrees . build/docs
	@echo "Open build/docs/index.html"

PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal

test: test-setup
	$(PYTEST) -m "not extended"

# Bytecode is compiled ahead, or under PYTHONDONTWRITEBYTECODE every worker would do so again.
test-setup: .venv/.dev .venv-floor/.ready viewer cpp
	scripts/system-packages libosmesa6 libgl1 gfortran gdb
	cmake --build build/cpp --target client_tests stepper replaying
	$(BIN)/python -m compileall -q envserver agentclient

test-all: test-all-setup
	$(PYTEST)

test-all-setup: test-setup $(CONDA_ENVS:=/.installed) .venv-gym/.ready hub-setup \
		examples/node/node_modules/.package-lock.json
	scripts/system-packages libglu1-mesa openmpi-bin iproute2 nftables \
		slurm-wlm chromium chromium-headless-shell firefox-esr xvfb

lint: .venv/.dev .venv-floor/.ready viewer .venv/.hub docs lint-cpp lint-core
	npm --prefix $(PAGE) run --silent lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	mkdir -p build/protos && $(PROTOC) --python_out=build/protos --pyi_out=build/protos
	@for file in envserver_pb2.py envserver_pb2.pyi; do \
		cmp build/protos/$$file envserver/wire/$$file || { echo "run: make protos"; exit 1; }; \
	done

# The pattern picks our own translation units, which are unity files, and not the generated code.
lint-cpp: .venv/.dev cpp
	scripts/system-packages clang-format clang-tidy
	clang-format --style=file:cpp_client/.clang-format --dry-run --Werror $(CPP_FILES)
	run-clang-tidy -quiet -p build/cpp -config="$$(cat cpp_client/.clang-tidy)" \
		'CMakeFiles/(?!protocol|client_tests|stepper|replaying).*/Unity/' > build/clang-tidy.log 2>&1 \
		|| { cat build/clang-tidy.log; exit 1; }

# Python's headers are this machine's, which is enough to find what a processor or a libc lacks.
lint-core: .venv/.dev
	mkdir -p build/cross
	set -e; for target in aarch64-linux-gnu x86_64-linux-musl; do \
		$(BIN)/python -m ziglang c++ -target $$target -std=c++17 -Wall -Wextra -Werror -fopenmp-simd \
			-g0 $(CORE_INCLUDES) -idirafter /usr/include -c envserver/core/module.cc \
			-o build/cross/$$target.o; \
	done

format: .venv/.dev viewer
	npm --prefix $(PAGE) run --silent format
	clang-format --style=file:cpp_client/.clang-format -i $(CPP_FILES)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

protos: .venv-floor/.ready
	$(PROTOC) --python_out=envserver/wire --pyi_out=envserver/wire

# Rewrites the speed figures and plots in the docs. Run it with nothing else busy.
bench: setup cpp .venv-peers/.ready
	$(BIN)/python -m benchmarks.report

.venv-peers/.ready: pyproject.toml requirements/peers.txt
	$(PYTHON) -m venv .venv-peers
	$(subst .venv,.venv-peers,$(PIP)) --requirement requirements/peers.txt \
		--editable '.[train,sb3,atari,mujoco]'
	touch $@

# Ten minutes for each of three decoders in each of two languages, for the compiled core's, and for
# the reader of a simulator's messages.
# Findings land in build/fuzz.
FUZZ_FLAGS ?= -max_total_time=600 -timeout=20 -artifact_prefix=build/fuzz/
FUZZ_TARGETS := side layout socket
FUZZ_PYTHON := $(BIN)/python fuzz/fuzz_python.py
fuzz: $(FUZZ_TARGETS:%=build/fuzz/%) build/fuzz/core
	$(PIP) atheris
	set -e; for target in $(FUZZ_TARGETS); do \
		PYTHONPATH=. $(FUZZ_PYTHON) $$target build/fuzz/$$target-corpus $(FUZZ_FLAGS); \
		build/fuzz/$$target build/fuzz/$$target-corpus $(FUZZ_FLAGS); \
	done
	PYTHONPATH=. $(FUZZ_PYTHON) program build/fuzz/program-corpus $(FUZZ_FLAGS)
	LD_PRELOAD=$$($(BIN)/python -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so \
		ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=build/fuzz/core:. \
		$(FUZZ_PYTHON) core build/fuzz/core-corpus $(FUZZ_FLAGS)

# A copy of the package, whose core has coverage and sanitisers.
build/fuzz/core: .venv/.dev $(PACKAGE_FILES)
	scripts/system-packages clang libclang-rt-dev
	rm -rf $@ && mkdir -p $@ && cp -r envserver $@ && rm -f $@/envserver/core/*.so
	clang++ -std=c++17 -O1 -g -shared -fPIC -fsanitize=fuzzer-no-link,address,undefined \
		-fsanitize-trap=undefined -fno-sanitize=vptr,function $(CORE_INCLUDES) \
		envserver/core/module.cc -o $@/envserver/core/_compiled.so

$(FUZZ_TARGETS:%=build/fuzz/%): cpp
	scripts/system-packages clang libclang-rt-dev
	mkdir -p build/fuzz
	clang++ -std=c++20 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-DNDEBUG -DMSGPACK_NO_BOOST -DFUZZ_TARGET=read_$(@F) -Icpp_client/client/include \
		-Icpp_client/client/src -Ienvserver/core -Ibuild/cpp/client fuzz/fuzz_cpp.cc \
		$(addprefix cpp_client/client/src/,array.cc layout.cc packets.cc space.cc value.cc \
		values.cc) build/cpp/client/envserver.pb.cc -lprotobuf -o $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.train .venv/.cpp .venv/.docs .venv/.dev: .venv/.%: pyproject.toml requirements/constraints.txt \
		$(CORE_FILES) | $(BIN)/python
	$(PIP) --editable '.[$*]'
	touch $@

.venv/.viewer: pyproject.toml viewer/pyproject.toml requirements/constraints.txt | $(BIN)/python
	$(PIP) --editable . --editable viewer
	touch $@

.venv/.hub: hub/pyproject.toml .venv/.viewer
	$(PIP) --editable . --editable viewer --editable hub
	touch $@

$(BIN)/configurable-http-proxy: hub/proxy/package-lock.json | $(BIN)/python viewer
	npm --prefix hub/proxy ci --ignore-scripts
	ln -sf ../../hub/proxy/node_modules/.bin/configurable-http-proxy $@
	touch $@

%/node_modules/.package-lock.json: %/package-lock.json
	command -v npm > /dev/null || scripts/system-packages nodejs npm
	npm --prefix $* ci --ignore-scripts

# The oldest versions that we support: they generate the protobuf code, and a test serves from them.
.venv-floor/.ready: pyproject.toml requirements/floor.txt
	$(PYTHON) -m venv .venv-floor
	.venv-floor/bin/python -m pip install --quiet --requirement requirements/floor.txt --editable .
	touch $@

# conda-forge's Pythons lack some of the system calls that others have, so tests serve from two of
# them. Each holds a copy of the base install, unpinned, as a user's `pip install .` would leave it.
$(CONDA_ENVS:=/.created): .venv-conda-%/.created:
	@command -v $(MICROMAMBA) > /dev/null || { echo "The tests need micromamba, to get conda-forge's" \
		"Pythons. Install it, or name conda or mamba instead: make test-all MICROMAMBA=conda"; exit 1; }
	$(MICROMAMBA) create --quiet --yes --prefix $(abspath $(@D)) --override-channels \
		--channel conda-forge python$(if $(filter newest,$*),,=$*) pip
	touch $@

$(CONDA_ENVS:=/.installed): %/.installed: %/.created pyproject.toml $(PACKAGE_FILES)
	$*/bin/python -m pip install --quiet --root-user-action=ignore .
	touch $@

# A real Python 3.8 with gym 0.21, which builds only with old tools. Later versions lie beside it.
OLD_GYMS := gym==0.23.1 gym==0.26.2 gymnasium==0.29.1
.venv-gym/.ready:
	$(MICROMAMBA) create --quiet --yes --prefix $(abspath $(@D)) --override-channels \
		--channel conda-forge python=3.8 pip=23 setuptools=65 wheel=0.38
	$(@D)/bin/python -m pip install --quiet --root-user-action=ignore --no-build-isolation \
		gym==0.21.0 gym-notices farama-notifications importlib-metadata typing-extensions pygame
	set -e; for each in $(OLD_GYMS); do \
		$(@D)/bin/python -m pip install --quiet --root-user-action=ignore --no-deps --upgrade \
			--target $(@D)/versions/$$each $$each; \
	done
	touch $@
