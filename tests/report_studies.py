"""Small studies, written as tables whose answers are known, and the notebooks that draw them."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
RUN = ["method", "game", "seed"]
GRID_RUN = ["experiment", "variant", "map", "seed"]
HEADERS = {
    "scores": [*RUN, "score"],
    "runs": [*RUN, "steps", "score", "episodes", "capped"],
    "curves": [*RUN, "step", "game_score"],
    "shapley": [*RUN, "branch", "mean", "mean_abs", "episodes"],
    "grid_runs": [*GRID_RUN, "preset", "steps", "updates", "cosine", "reward"],
    "grid_curves": [*GRID_RUN, "step", "cosine"],
    "grid_vectors": [*GRID_RUN, "row", "col", "learned", "exact"],
}


def run(method, game, seed, score, **columns):
    """A row of runs.csv, of ten evaluation games."""
    keys = {"method": method, "game": game, "seed": seed, "score": score}
    return keys | {"steps": 8192, "episodes": 10, "capped": 0, "stale": 0} | columns


def make_study(folder, about=None, **tables):
    """Write tables, each a list of rows. Runs that have a score are entered in scores.csv too."""
    folder.mkdir(parents=True, exist_ok=True)
    scored = [row for row in tables.get("runs", []) if row.get("score") is not None]
    tables["scores"] = [{name: row[name] for name in HEADERS["scores"]} for row in scored]
    for name, header in HEADERS.items():
        frame = pd.DataFrame(tables.get(name, []))
        frame = frame.reindex(columns=list(dict.fromkeys([*header, *frame])))
        frame.to_csv(folder / f"{name}.csv", index=False)
    record = {"format": 1, "note": "", "missing": [], "grid_missing": [], "maps": {}}
    (folder / "study.json").write_text(json.dumps(record | (about or {})))
    return folder


def report(part, until=None, edit=None, **job):
    """Run a report's cells here, up to the heading `until`, with `edit` = (old, new) applied."""
    if part == "atari":
        job = {"resamples": 20, "improvement_resamples": 20} | job
    scope = {}
    for cell in json.loads((NOTEBOOKS / f"report_{part}.ipynb").read_text("utf-8"))["cells"]:
        source = "".join(cell["source"])
        if until and source.startswith(f"## {until}"):
            break
        if "parameters" in cell["metadata"].get("tags", []):
            scope["job"] = job
        elif cell["cell_type"] == "code":
            exec(source.replace(*edit) if edit else source, scope)
    plt.close("all")
    return scope


def text(path):
    """A Markdown file without its escapes, and without the padding of its tables."""
    return " ".join(path.read_text("utf-8").replace("\\", "").split())
