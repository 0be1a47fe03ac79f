# Every target creates the environment that it needs.
PYTHON ?= python3
VENV ?= .venv
RUN = . "$(VENV)/bin/activate" &&
READY = $(VENV)/.installed

.PHONY: repro test test-slurm figures lab bench gpu

repro: $(READY)
	@# A ZIP download is no git repository.
	@test -e .git || { $(RUN) dvc config --local core.no_scm true; }
	$(RUN) dvc repro

test: $(READY)
	$(RUN) ruff check . && ruff format --check . && mypy
	$(RUN) pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-slurm: $(READY)
	$(RUN) bash tests/slurm/cluster.sh pytest -m slurm

figures: $(READY)
	$(RUN) for file in results/*/study.json; do \
		laprl report --study "$$(basename "$$(dirname "$$file")")" || exit; done

lab: $(READY)
	$(RUN) OMP_WAIT_POLICY=$${OMP_WAIT_POLICY:-PASSIVE} jupyter lab notebooks

bench: $(READY)
	$(RUN) python benchmarks/bench.py

gpu: $(READY)
	$(RUN) bash benchmarks/gpu.sh

$(READY): pyproject.toml
	$(PYTHON) -m venv "$(VENV)"
	$(RUN) python -m pip install --quiet --editable ".[dev]"
	touch "$@"
