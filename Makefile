# Each target works alone in a fresh clone, and installs what it needs into .venv.

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint requirements/constraints.txt
PROTOC := .venv-floor/bin/python -m grpc_tools.protoc -Iprotos/envserver/v1 envserver.proto

.PHONY: train setup test lint format protos

train: .venv/.train
	$(BIN)/agentclient train --algo ppo --env CartPole-v1

setup: .venv/.dev

test: lint
	scripts/system-packages libosmesa6 libgl1 libglu1-mesa
	$(BIN)/pytest

lint: .venv/.dev .venv-floor/.ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	mkdir -p build/protos && $(PROTOC) --python_out=build/protos --pyi_out=build/protos
	@for file in envserver_pb2.py envserver_pb2.pyi; do \
		cmp build/protos/$$file envserver/wire/$$file || { echo "run: make protos"; exit 1; }; \
	done

format: .venv/.dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

protos: .venv-floor/.ready
	$(PROTOC) --python_out=envserver/wire --pyi_out=envserver/wire

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.train .venv/.dev: .venv/.%: pyproject.toml requirements/constraints.txt | $(BIN)/python
	$(PIP) --editable '.[$*]'
	touch $@

# The oldest versions that we support: they generate the protobuf code, and a test serves from them.
.venv-floor/.ready: pyproject.toml requirements/floor.txt
	$(PYTHON) -m venv .venv-floor
	.venv-floor/bin/python -m pip install --quiet --requirement requirements/floor.txt --editable .
	touch $@
