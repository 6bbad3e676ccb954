# Needs only Python 3.11+ and make: uv is installed under .tools when it is not on PATH.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
RUN := $(UV) run --locked --all-extras

.PHONY: demo test lint stubs check-deploy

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

# Also needs promtool, Node.js, openssl and the conda-forge programs; .ci/run installs them.
check-deploy: export PATH := $(PATH):$(CURDIR)/.tools/conda/bin:$(CURDIR)/.tools/debian/usr/bin
check-deploy: examples/node/node_modules | $(UV)
	promtool check config --lint-fatal deploy/prometheus/prometheus.yml deploy/prometheus/kubernetes.yml
	promtool test rules tests/deploy/*.test.yml
	for part in base mesh training; do kustomize build deploy/kubernetes/$$part > /dev/null || exit; done
	docker-compose --file deploy/compose.yaml --profile cli config --quiet
	buf lint proto
	$(RUN) pytest -q tests/deploy/check_*.py

examples/node/node_modules: examples/node/package-lock.json
	cd examples/node && npm ci --no-audit --no-fund
	touch $@

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv
