# `plan` identifies each run by its settings and its code, without prose or plots. It always runs,
# since only Python can find all of that code. `train` runs what results/<study>/runs lacks. That
# store is no output, and the outputs persist, or DVC would delete them before their stage.
stages:
  plan:
    cmd: laprl plan ${study}
    always_changed: true
    outs:
      - results/${study}/plan.json: {cache: false, persist: true}

  train:
    cmd: laprl study ${study}
    deps:
      - results/${study}/plan.json
      - lib/laprl/studies/rows.py
    outs:
      - results/${study}/study.json: {cache: false, persist: true}
      - results/${study}/scores.csv: {cache: false, persist: true}
      - results/${study}/runs.csv: {cache: false, persist: true}
      - results/${study}/curves.csv: {cache: false, persist: true}
      - results/${study}/shapley.csv: {cache: false, persist: true}
      - results/${study}/grid_runs.csv: {cache: false, persist: true}
      - results/${study}/grid_curves.csv: {cache: false, persist: true}
      - results/${study}/grid_vectors.csv: {cache: false, persist: true}

  report_atari:
    cmd: laprl report --study ${study} --part atari
    params:
      - studies.${study}
    deps:
      - notebooks/report_atari.ipynb
      - lib/laprl/report
      - results/${study}/study.json
      - results/${study}/scores.csv
      - results/${study}/runs.csv
      - results/${study}/curves.csv
      - results/${study}/shapley.csv
    outs:
      - results/${study}/aggregate.csv: {cache: false, persist: true}
      - results/${study}/figures/atari: {cache: false, persist: true}
      - results/${study}/tables/atari: {cache: false, persist: true}
    metrics:
      - results/${study}/headline_atari.json: {cache: false, persist: true}

  report_grid:
    cmd: laprl report --study ${study} --part grid
    deps:
      - notebooks/report_grid.ipynb
      - lib/laprl/report
      - results/${study}/study.json
      - results/${study}/grid_runs.csv
      - results/${study}/grid_curves.csv
      - results/${study}/grid_vectors.csv
    outs:
      - results/${study}/figures/grid: {cache: false, persist: true}
      - results/${study}/tables/grid: {cache: false, persist: true}
    metrics:
      - results/${study}/headline_grid.json: {cache: false, persist: true}

  theory:
    cmd: laprl report --study ${study} --part theory
    deps:
      - notebooks/theory.ipynb
      - lib/laprl/laplacian
      - lib/laprl/report
    outs:
      - results/${study}/figures/theory: {cache: false, persist: true}
      - results/${study}/tables/theory: {cache: false, persist: true}

  # The committed studies are redrawn from their CSVs, and never retrained. These stages declare
  # no outputs, which would clash with those above when `study` names one of them.
  redraw:
    foreach: [breakout, pong, cartpole, fast, generated, reduced, encoder, bridge, laptop, pixels,
              pixels-tuning, pixels-larger, recipe, minatar-tuning, minatar,
              minatar-features]
    do:
      cmd: laprl report --study ${item}
      deps:
        - notebooks/report_atari.ipynb
        - notebooks/report_grid.ipynb
        - notebooks/report_pixels.ipynb
        - lib/laprl/report
        - results/${item}/study.json
        - results/${item}/scores.csv
        - results/${item}/runs.csv
        - results/${item}/curves.csv
        - results/${item}/shapley.csv
        - results/${item}/grid_runs.csv
        - results/${item}/grid_curves.csv
        - results/${item}/grid_vectors.csv
