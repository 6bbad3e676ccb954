# Needs only Python 3.11+ and make: uv is installed under .tools when it is not on PATH.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
RUN := $(UV) run --locked --all-extras

.PHONY: demo test lint stubs

demo: | $(UV)
	$(UV) run --locked --no-dev poissa demo

test: | $(UV)
	$(RUN) pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: | $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

stubs: | $(UV)
	$(RUN) python -m grpc_tools.protoc -I proto --python_out=proto --pyi_out=proto \
		--grpc_python_out=proto poissa/v1/absence.proto

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv
