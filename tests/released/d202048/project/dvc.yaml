# `plan` identifies each run by its settings and its code, without prose or plots. `train` runs
# the ones that results/<study>/runs lacks. That store is no output, or DVC would delete it.
stages:
  plan:
    cmd: laprl plan ${study}
    params:
      - studies.${study}
    deps:
      - notebooks/train_pqn.ipynb
      - notebooks/train_grid.ipynb
      - notebooks/shapley.ipynb
    outs:
      - results/${study}/plan.json: {cache: false}

  train:
    cmd: laprl study ${study}
    deps:
      - results/${study}/plan.json
    outs:
      - results/${study}/study.json: {cache: false}
      - results/${study}/scores.csv: {cache: false}
      - results/${study}/runs.csv: {cache: false}
      - results/${study}/curves.csv: {cache: false}
      - results/${study}/shapley.csv: {cache: false}
      - results/${study}/grid_runs.csv: {cache: false}
      - results/${study}/grid_curves.csv: {cache: false}
      - results/${study}/grid_vectors.csv: {cache: false}

  report_atari:
    cmd: laprl report --study ${study} --part atari
    params:
      - studies.${study}
    deps:
      - notebooks/report_atari.ipynb
      - results/${study}/study.json
      - results/${study}/scores.csv
      - results/${study}/runs.csv
      - results/${study}/curves.csv
      - results/${study}/shapley.csv
    outs:
      - results/${study}/aggregate.csv: {cache: false}
      - results/${study}/figures/atari: {cache: false}
      - results/${study}/tables/atari: {cache: false}
    metrics:
      - results/${study}/headline_atari.json: {cache: false}

  report_grid:
    cmd: laprl report --study ${study} --part grid
    deps:
      - notebooks/report_grid.ipynb
      - results/${study}/study.json
      - results/${study}/grid_runs.csv
      - results/${study}/grid_curves.csv
      - results/${study}/grid_vectors.csv
    outs:
      - results/${study}/figures/grid: {cache: false}
      - results/${study}/tables/grid: {cache: false}
    metrics:
      - results/${study}/headline_grid.json: {cache: false}

  theory:
    cmd: laprl report --study ${study} --part theory
    deps:
      - notebooks/theory.ipynb
    outs:
      - results/${study}/figures/theory: {cache: false}
      - results/${study}/tables/theory: {cache: false}
