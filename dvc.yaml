# `train` always runs, because only laprl knows which files a run used. It trains what is missing
# or stale, and otherwise leaves the tables as they are, so that DVC skips the report. The run store
# is no output, and the outputs persist, or DVC would delete them before their stage.
stages:
  train:
    cmd: laprl study ${study} --outdated
    always_changed: true
    outs:
      - results/${study}/study.json: &kept {cache: false, persist: true}
      - results/${study}/scores.csv: *kept
      - results/${study}/runs.csv: *kept
      - results/${study}/curves.csv: *kept
      - results/${study}/shapley.csv: *kept
      - results/${study}/grid_runs.csv: *kept
      - results/${study}/grid_curves.csv: *kept
      - results/${study}/grid_vectors.csv: *kept

  report:
    cmd: laprl report --study ${study} --theory
    deps:
      - notebooks/report_atari.ipynb
      - notebooks/report_grid.ipynb
      - notebooks/report_pixels.ipynb
      - notebooks/theory.ipynb
      - lib/laprl/laplacian
      - lib/laprl/report
      - results/${study}/study.json
      - results/${study}/scores.csv
      - results/${study}/runs.csv
      - results/${study}/curves.csv
      - results/${study}/shapley.csv
      - results/${study}/grid_runs.csv
      - results/${study}/grid_curves.csv
      - results/${study}/grid_vectors.csv
    outs:
      - results/${study}/figures: *kept
      - results/${study}/tables: *kept

metrics:
  - results/${study}/headline_atari.json
  - results/${study}/headline_grid.json
