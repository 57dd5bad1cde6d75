# Each target works alone in a fresh clone, and installs what it needs into .venv.

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint requirements/constraints.txt
PROTOC := .venv-floor/bin/python -m grpc_tools.protoc -Iprotos/envserver/v1 envserver.proto

CPP_PACKAGES := g++ cmake ninja-build libgrpc++-dev libprotobuf-dev protobuf-compiler-grpc \
	libmsgpack-cxx-dev libcli11-dev libspdlog-dev libgtest-dev nlohmann-json3-dev \
	libtomlplusplus-dev zlib1g-dev
CPP_FILES = $(shell find cpp_client fuzz -name '*.cc' -o -name '*.h')

PAGE := viewer/page

.PHONY: train setup cpp viewer view test lint lint-cpp format protos fuzz bench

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

# Bytecode is compiled ahead, or under PYTHONDONTWRITEBYTECODE every worker would do so again.
test: lint lint-cpp
	scripts/system-packages libosmesa6 libgl1 libglu1-mesa chromium openmpi-bin iproute2
	cmake --build build/cpp --target client_tests
	$(BIN)/python -m compileall -q envserver agentclient
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.dev .venv-floor/.ready viewer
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
		'CMakeFiles/(?!protocol|client_tests).*/Unity/' > build/clang-tidy.log 2>&1 \
		|| { cat build/clang-tidy.log; exit 1; }

format: .venv/.dev viewer
	npm --prefix $(PAGE) run --silent format
	clang-format --style=file:cpp_client/.clang-format -i $(CPP_FILES)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

protos: .venv-floor/.ready
	$(PROTOC) --python_out=envserver/wire --pyi_out=envserver/wire

# Rewrites the speed figures and plots in the docs. Run it with nothing else busy.
bench: setup cpp .venv-peers/.ready
	.venv-peers/bin/python benchmarks/report.py

.venv-peers/.ready: pyproject.toml requirements/peers.txt
	$(PYTHON) -m venv .venv-peers
	$(subst .venv,.venv-peers,$(PIP)) --requirement requirements/peers.txt \
		--editable '.[train,sb3,atari,mujoco]'
	touch $@

# Ten minutes for each of two decoders in each of two languages. Findings land in build/fuzz.
FUZZ_FLAGS ?= -max_total_time=600 -timeout=20 -artifact_prefix=build/fuzz/
fuzz: build/fuzz/side build/fuzz/layout .venv/.dev
	$(PIP) atheris
	set -e; for target in side layout; do \
		$(BIN)/python fuzz/fuzz_python.py $$target build/fuzz/$$target-corpus $(FUZZ_FLAGS); \
		build/fuzz/$$target build/fuzz/$$target-corpus $(FUZZ_FLAGS); \
	done

build/fuzz/side: DEFINES := -DFUZZ_SIDE
build/fuzz/side build/fuzz/layout: cpp
	scripts/system-packages clang libclang-rt-dev
	mkdir -p build/fuzz
	clang++ -std=c++20 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-DNDEBUG -DMSGPACK_NO_BOOST $(DEFINES) -Icpp_client/client/include -Icpp_client/client/src \
		-Ibuild/cpp/client fuzz/fuzz_cpp.cc $(addprefix cpp_client/client/src/,array.cc layout.cc \
		packing.cc space.cc value.cc) build/cpp/client/envserver.pb.cc -lprotobuf -o $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.train .venv/.cpp .venv/.dev: .venv/.%: pyproject.toml requirements/constraints.txt | $(BIN)/python
	$(PIP) --editable '.[$*]'
	touch $@

.venv/.viewer: pyproject.toml viewer/pyproject.toml requirements/constraints.txt | $(BIN)/python
	$(PIP) --editable . --editable viewer
	touch $@

$(PAGE)/node_modules/.package-lock.json: $(PAGE)/package-lock.json
	command -v npm > /dev/null || scripts/system-packages nodejs npm
	npm --prefix $(PAGE) ci --ignore-scripts

# The oldest versions that we support: they generate the protobuf code, and a test serves from them.
.venv-floor/.ready: pyproject.toml requirements/floor.txt
	$(PYTHON) -m venv .venv-floor
	.venv-floor/bin/python -m pip install --quiet --requirement requirements/floor.txt --editable .
	touch $@
