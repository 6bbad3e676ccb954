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
	for part in base mesh training retraining; do kustomize build deploy/kubernetes/$$part > /dev/null || exit; done
	docker-compose --file deploy/compose.yaml --profile cli config --quiet
	buf lint proto
	buf breaking proto --against tests/deploy/released/0.1.0
	$(RUN) pytest -q tests/deploy/check_*.py

examples/node/node_modules: examples/node/package-lock.json
	cd examples/node && npm ci --no-audit --no-fund
	touch $@

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

# `make bench DATA=folder`: the folder holds the NHIS and NHANES files. ARGS goes to a single script.
BENCH := $(RUN) python -m benchmarks
DATA_FOLDER = "$(or $(DATA),$(error give DATA=folder, with the NHIS and NHANES files))"
PEERS := .tools/peers
FITTING_PEERS := --peers $(PEERS)/fitting/bin/python
BENCHES := bench-serving bench-forecasts bench-quality bench-matrix bench-end-to-end bench-fit \
	bench-glm bench-mixed

.PHONY: bench bench-peers $(BENCHES)

# One at a time, since timings disturb each other; a failure does not stop the rest.
bench:
	@test -d $(DATA_FOLDER)
	$(MAKE) -j1 --keep-going bench-peers $(BENCHES)

bench-peers: $(PEERS)/fitting/ready $(PEERS)/mlflow/ready $(PEERS)/mlserver/ready

bench-forecasts: $(PEERS)/released/ready
	$(BENCH).forecast_speed $(DATA_FOLDER) --released $(PEERS)/released/bin/python

bench-matrix: | $(UV)
	$(BENCH).matrix $(DATA_FOLDER) $(ARGS)

bench-fit: $(PEERS)/fitting/ready
	$(BENCH).fit_speed $(DATA_FOLDER) $(FITTING_PEERS) $(ARGS)

bench-glm: $(PEERS)/fitting/ready
	$(BENCH).glm_speed $(DATA_FOLDER) $(FITTING_PEERS) $(ARGS)

bench-mixed: | $(UV)
	$(BENCH).mixed_models $(DATA_FOLDER) speed

bench-quality: $(PEERS)/fitting/ready
	$(BENCH).suite $(DATA_FOLDER) $(FITTING_PEERS) $(ARGS)
	$(BENCH).quality $(DATA_FOLDER)

bench-end-to-end: $(PEERS)/fitting/ready
	$(BENCH).end_to_end $(DATA_FOLDER) $(FITTING_PEERS)

bench-serving: $(PEERS)/mlflow/ready $(PEERS)/mlserver/ready
	folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && \
	export MLFLOW_TRACKING_URI="sqlite:///$$folder/mlflow.db" && \
	$(RUN) poissa train $(DATA_FOLDER)/nhis2017_workloss_541.csv --response absence_days --id person_id && \
	$(BENCH).serving_speed $(DATA_FOLDER)/nhis2017_workloss.csv --store "$$MLFLOW_TRACKING_URI" \
		--mlflow-env $(PEERS)/mlflow --mlserver-env $(PEERS)/mlserver $(ARGS)

# Release 0.1.0, from this repository's history.
$(PEERS)/released/ready: | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	$(UV) pip install --quiet --python $(@D) "git+file://$(CURDIR)@c0ab5e3"
	touch $@

$(PEERS)/%/ready: benchmarks/peers/%.txt | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	$(UV) pip install --quiet --python $(@D) --requirements $<
	touch $@
