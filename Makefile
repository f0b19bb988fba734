PYTHON ?= python3
BIN := .venv/bin
# The version that the shipped weights were scored with. The package itself accepts a range.
TORCH := torch==2.13.0
# Tests with no world running in real time, so they can wait for a core. The longest comes first.
UNHURRIED := $(addprefix tests/,test_tutorial.py files data training cli evaluation inference bundle games models world \
	formats/test_old_renderer.py formats/test_upgrading.py client/envs server/control server/matchmaking server/session \
	server/test_config.py server/test_protocol.py test_aws.py test_checks.py test_deployments.py test_windows.py)
# Set-up compiles nothing, and without bytecode each of the many processes that tests start would compile Ray and torch.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: play setup lint test test-real-time test-in-spare-time test-unhurried installs accept drill wheels weights \
	weights-pictures weights-world flare

play: .venv/.play
	$(BIN)/agora play $(ARGS)

setup: .venv/.dev node_modules/.package-lock.json

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

test: setup
	$(MAKE) --no-print-directory --jobs 3 test-real-time test-in-spare-time

test-real-time: setup
	$(BIN)/pytest $(addprefix --ignore=,$(UNHURRIED))

# Tests in real time spend much of it waiting.
test-in-spare-time: setup
	nice -n 19 $(MAKE) --no-print-directory lint test-unhurried

test-unhurried: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(UNHURRIED)

# JupyterLab, Ray Train, RLlib, a stand-in for AWS, and what users would install from the last commit. Only this part of `accept` needs the network.
installs: setup
	$(BIN)/pip install --quiet $(TORCH) --editable '.[examples,train,rllib,s3]' 'moto[server]' cfn-lint
	rm -rf runs/installs
	git clone --quiet . runs/installs/source
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir runs/installs runs/installs/source/
	$(PYTHON) -m venv runs/installs/wheel
	runs/installs/wheel/bin/pip install --quiet $(TORCH) runs/installs/*.whl
	$(PYTHON) -m venv runs/installs/git
	runs/installs/git/bin/pip install --quiet $(TORCH) "git+file://$(CURDIR)"
	MACOSX_DEPLOYMENT_TARGET=14.0 $(BIN)/uv pip compile --quiet --only-binary :all: --python-version 3.11 \
		--python-platform aarch64-apple-darwin --output-file runs/installs/macos.txt pyproject.toml

accept: installs
	$(BIN)/pytest -m accept $(ARGS)

drill: setup
	$(BIN)/pytest -q -m accept tests/accept/test_drill.py

# The shipped bundle from nothing, as runs/weights/cinderkeep, in under two hours on two cores. Run again, it resumes.
WEIGHTS := runs/weights
POLICIES := monster companion
weights: .venv/.play
	$(BIN)/agora record cinderkeep --out $(WEIGHTS)/captures --episodes 640 --workers 2
	$(MAKE) --no-print-directory --jobs 2 weights-pictures weights-world
	mkdir -p $(WEIGHTS)/cinderkeep
	cp $(addprefix $(WEIGHTS)/pictures/,bundle.json levels.safetensors codec.safetensors renderer.safetensors) \
		$(POLICIES:%=$(WEIGHTS)/policies/%.safetensors) $(WEIGHTS)/simulation/simulation.safetensors $(WEIGHTS)/cinderkeep
	$(BIN)/python -m agora_ray.training.large_levels $(WEIGHTS)/cinderkeep

weights-pictures:
	$(BIN)/agora train $(WEIGHTS)/captures --out $(WEIGHTS)/pictures --only codec --only renderer --minutes 100

# The large map's crowds give the simulation several times as many blocked moves to learn from.
weights-world:
	$(BIN)/agora train $(WEIGHTS)/captures --out $(WEIGHTS)/policies $(POLICIES:%=--only %) --minutes 6.6
	$(BIN)/agora record cinderkeep-large --out $(WEIGHTS)/large-captures --episodes 960
	$(BIN)/agora train $(WEIGHTS)/large-captures --out $(WEIGHTS)/simulation --only simulation --minutes 18

# Records Flare, learns it and serves it. Run again, it resumes.
FLARE_MINUTES ?= 45
flare: .venv/.play
	@$(BIN)/python -c 'from agora_ray.games.flare.build import NEEDS; print(NEEDS)'
	$(BIN)/agora record flare --out runs/flare-captures
	$(BIN)/agora train runs/flare-captures --out runs/flare --minutes $(FLARE_MINUTES)
	$(BIN)/agora play --bundle runs/flare $(ARGS)

# What deployments/*-gpu.sh need beside torch, for a GPU machine that has no network.
GPU_PYTHON ?= 3.12
wheels: $(BIN)/pip
	$(BIN)/pip download --quiet --dest .wheels --only-binary :all: --python-version $(GPU_PYTHON) \
		--platform manylinux2014_x86_64 --platform manylinux_2_28_x86_64 pydantic tqdm

node_modules/.package-lock.json: package-lock.json
	@command -v npm >/dev/null || { echo "The page's checks need Node.js 20.19 or later, with npm" >&2; exit 1; }
	npm ci --no-audit --no-fund

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("agora-ray needs Python 3.11 or later: name one, as in `make play PYTHON=python3.12`")'
	$(PYTHON) -m venv .venv

.venv/.play: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install $(TORCH) --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile $(TORCH) --editable '.[dev]'
	touch $@ .venv/.play
