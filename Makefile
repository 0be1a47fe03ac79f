# Every target creates the environment that it needs.
PYTHON ?= python3
VENV ?= .venv
RUN = . "$(VENV)/bin/activate" &&
READY = $(VENV)/.installed

.PHONY: repro test lint pytest test-lowest test-slurm figures check starts tutorials lab bench gpu lock

repro: $(READY)
	@# A ZIP download is no git repository.
	@test -e .git || { $(RUN) dvc config --local core.no_scm true; }
	$(RUN) dvc repro
	@# dvc.lock holds digests of this machine's timings. It goes, unless you have committed it.
	@test ! -e .git || git clean --force --quiet dvc.lock

test: $(READY)
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: $(READY)
	$(RUN) ruff check . && ruff format --check . && mypy

pytest: $(READY)
	$(RUN) pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# The wheel, at every floor in pyproject.toml, beside an older Stable-Baselines3.
LOWEST = $(VENV)-lowest
test-lowest:
	$(PYTHON) -m venv --clear "$(LOWEST)"
	"$(LOWEST)/bin/python" -m pip install --quiet ".[dev]" stable-baselines3==2.6.0 \
		$$(sed -nE 's/^    "([a-z-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml)
	"$(LOWEST)/bin/python" -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(TESTS)

# The newest versions that pyproject.toml allows, with the PyTorch that is locked now.
lock:
	$(PYTHON) -m venv --clear "$(VENV)"
	$(RUN) python -m pip install --quiet --editable ".[dev]" "$$(grep ^torch== requirements.lock)"
	$(RUN) python -m pip freeze --exclude-editable | sed 's/+.*//' \
		| grep -vE '^(nvidia|cuda|triton)' > requirements.lock

test-slurm: $(READY)
	$(RUN) bash tests/slurm/cluster.sh pytest -m slurm

figures: $(READY)
	$(RUN) for file in results/*/study.json; do \
		laprl report --study "$$(basename "$$(dirname "$$file")")" || exit; done
	$(RUN) laprl report --study quick --part theory --out results/theory

# Redraw the committed tables, train a sample of their runs again, and compare.
check: $(READY)
	$(RUN) python benchmarks/check.py $(CHECK)

# The finished runs that the study `transfer` starts from: features that saw no goal, and an agent
# for another goal. With MAZE=maze-11x13-100, it makes those of `transfer-tuning`.
MAZE ?= maze-11x13-0
START = --env grid:$(MAZE) --seed 102 --steps 256000 --set network.encoder=picture \
	--set 'world={pictures: true, episode_steps: 250, slip: 0.1}' --set log_points=10
starts: $(READY)
	rm -rf results/gallery/$(MAZE)-features results/gallery/$(MAZE)-agent
	$(RUN) laprl train features $(START) --out results/gallery/$(MAZE)-features \
		--objective rayleigh --set laplacian.dim=16 --set world.goal=false
	$(RUN) laprl train pqn $(START) --out results/gallery/$(MAZE)-agent --method PQN:S

# The copies with outputs, which the README links to.
tutorials: $(READY)
	$(RUN) jupyter nbconvert --to notebook --execute --ExecutePreprocessor.record_timing=False \
		--output-dir results/tutorials $(addprefix notebooks/,$(notdir $(wildcard results/tutorials/*.ipynb)))
	$(RUN) jupyter nbconvert --coalesce-streams results/tutorials/*.ipynb

lab: $(READY)
	$(RUN) jupyter lab notebooks

bench: $(READY)
	$(RUN) python benchmarks/bench.py

gpu: $(READY)
	$(RUN) bash benchmarks/gpu.sh

$(READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv "$(VENV)"
	$(RUN) python -m pip install --quiet --constraint requirements.lock --editable ".[dev]"
	touch "$@"
