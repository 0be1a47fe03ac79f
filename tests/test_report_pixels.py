"""The pixels report's notebook, on small studies of pictured mazes and of reward-free runs."""

import pandas as pd
import pytest
from report_studies import make_study, report, text


def drawn(folder):
    return {path.stem for path in folder.glob("figures/pixels/*.png")}


def test_maps_with_one_seed_each_are_pooled(tmp_path):
    cosines = {("Rayleigh", "a"): 0.9, ("Rayleigh", "b"): 0.7}
    cosines |= {("untrained", "a"): 0.1, ("untrained", "b"): 0.2}
    runs = [
        {"experiment": "new", "variant": variant, "map": name, "seed": 7, "cosine": cosine}
        | {"updates": 10 * (variant == "Rayleigh"), "subspace": 1, "preset": "pixels", "steps": 9}
        for (variant, name), cosine in cosines.items()
    ]
    tables = {
        "grid_runs": [row | {"train_seconds": 1} for row in runs],
        "grid_curves": [row | {"step": 9, "learning_seconds": row["updates"]} for row in runs],
        "grid_vectors": [row | {"learned": u, "exact": u} for row in runs for u in (-1, 1)],
    }
    make_study(tmp_path, {"maps": {"a": "..", "b": ".."}}, **tables)
    report("pixels", study=tmp_path, out=tmp_path)
    table = pd.read_csv(tmp_path / "tables/pixels/mazes.csv")
    assert list(table["map"]) == ["2 new maps"] * 2
    assert list(table.cosine) == pytest.approx([0.8, 0.15])
    assert drawn(tmp_path) == {"accuracy_against_time", "eigenfunctions_new"}


def test_reward_free_runs_are_drawn_and_different_methods_never_pooled(tmp_path):
    roughness = {"L:S-BP (Rayleigh)": 0.1, "L:S-BP (ALLO)": 0.3, "L:SA-BP (ALLO)": 0.5, "Aux": 0.7}
    runs = [
        {"method": method, "game": "pong", "seed": seed, "steps": 64, "settings_id": "0123"}
        | {"held_out_roughness": value + seed / 10, "held_out_rank": 3, "held_out_span": 6}
        | {"probe_ball_y": 1 - value, "lowest_2": 3, "highest_2": 9, "versions": f"torch 2.{seed}"}
        | dict.fromkeys(["fresh_rank", "fresh_roughness", "untrained_rank"], value)
        | {"untrained_roughness": 1}
        for method, value in roughness.items()
        for seed in (0, 1)
    ]
    settings = {"evaluation": {"held_out_steps": 1000}, "atari": {"life_loss": True, "fire": True}}
    make_study(tmp_path, {"settings": {"0123": settings}}, runs=runs)
    report("pixels", study=tmp_path, out=tmp_path)

    tables = tmp_path / "tables/pixels"
    found = pd.read_csv(tables / "roughness.csv").set_index("variant").roughness.to_dict()
    expected = {"Rayleigh": 0.15, "L:S-BP (ALLO)": 0.35, "L:SA-BP (ALLO)": 0.55, "Aux": 0.75}
    assert found == pytest.approx(expected)
    assert list(pd.read_csv(tables / "probes.csv").value) == pytest.approx([0.9, 0.7, 0.5, 0.3])
    assert drawn(tmp_path) == {"features_pong", "extremes_pong"}
    for name in ("notes", "roughness", "features"):
        assert "torch 2.0 and 2.1" in text(tables / f"{name}.md")
