"""Measure the steps a second of the real training notebook, beside this machine's limit.

Every figure is a median over repeats, and the repeats are interleaved. Run it on an idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import torch

from laprl.agents.kernels import Linear
from laprl.agents.methods import METHODS
from laprl.agents.replay import EpisodeBuffer, Steps
from laprl.build.devices import cores
from laprl.build.grid import make_grid_learner, make_grid_network
from laprl.build.parts import make_objective, make_world
from laprl.envs.atari import Atari
from laprl.laplacian.graph import Pairs
from laprl.runs import provenance, store
from laprl.settings.resolve import resolve_grid, settle
from laprl.settings.schema import layer, parse_overrides

PQN_FLOP_A_STEP = 118e6
"""One forward pass to act, and two epochs forward and backward, of the Atari encoder."""
EMULATOR = "emulator alone, steps/s"
PARTS = ("emulation", "acting", "td", "laplacian")
SUITES = ["atari", "minatar", "alone", "pictures", "grid", "busy"]
LOOP_ONLY = {"evaluation": {"episodes": 1, "max_steps": 25, "fresh_rollouts": 0}}
LOG_EVERY = 10
"""Rollouts. Those that are logged give the warm rate, which leaves out compilation."""
PAPER = {"env": "pong", "preset": "paper"}
MINATAR = {"env": "minatar:breakout", "preset": "minatar"}
ALONE = {"env": "pong", "preset": "small", "method": "L:S-BP", "rollout_steps": 32}
PICTURES = {"env": "grid:room-15x15-100", "method": "L:S-BP", "network.encoder": "picture"}
PICTURES |= {"world.pictures": True, "laplacian.dim": 16}  # type: ignore[dict-item]
BRANCHES = {
    "ALLO": {},
    "Rayleigh": {"laplacian.objective": "rayleigh"},
    "whitened": {"laplacian.control": "whitened"},
}


def calls_a_second(call: Callable[[], object], seconds: float = 1.5) -> float:
    call()
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        call()
        calls += 1
    return calls / elapsed


def cases(suite: str, methods: list[str]) -> Iterator[tuple[str, dict[str, Any], int]]:
    """Yield a suite's training runs: a name, settings, and a multiple of `--rollouts`."""
    if suite == "atari":
        yield from ((method, PAPER | {"method": method}, 1) for method in methods)
    elif suite == "minatar":
        yield from ((method, MINATAR | {"method": method}, 7) for method in methods)
    elif suite == "alone":  # Long enough for a control's first rollouts to count for little.
        yield from ((name, ALONE | more, 20) for name, more in BRANCHES.items())
    elif suite == "pictures":
        yield "Rayleigh", PICTURES | BRANCHES["Rayleigh"], 40


def pqn_loop(
    settings: dict[str, Any], rollouts: int, checkout: Path | None = None
) -> dict[str, float]:
    """Time one run of `laprl train pqn`, with the code of another `checkout` if one is given."""
    settings = layer(LOOP_ONLY, settings)
    steps = rollouts * settle("pqn", settings, "")[0].rollout_size
    settings |= {"steps": steps, "log_points": max(rollouts // LOG_EVERY, 1)}
    flags = [f"--{name}={settings.pop(name)}" for name in ("env", "method")]
    command = [sys.executable, "-m", "laprl", "train", "pqn", "--study=bench", "--out=run", *flags]
    environment = os.environ | (
        {"PYTHONPATH": str(checkout.absolute() / "lib")} if checkout else {}
    )
    with tempfile.TemporaryDirectory() as folder:
        study = {"pqn": {"envs": ["pong"], "seeds": [0], "settings": settings}}
        Path(folder, "params.yaml").write_text(json.dumps({"studies": {"bench": study}}))
        ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if ended.returncode:
            raise SystemExit(ended.stderr)
        summary = store.read_record(Path(folder, "run", store.SUMMARY))
        logged = store.read_metrics(Path(folder, "run"))
    seconds = summary["train_seconds"]
    return {
        "steps/s": summary["steps"] / seconds,
        "warm": median(row["steps_per_second"] for row in logged),
        "peak MB": summary["peak_memory_mb"],
        **{f"{part} %": 100 * summary["seconds"].get(part, 0) / seconds for part in PARTS},
    }


def beside_busy(overrides: dict[str, Any]) -> dict[str, float]:
    """A rollout of PQN:S on all cores, alone and beside a process that keeps one core busy."""
    settings = PAPER | {"method": "PQN:S"} | overrides
    alone = pqn_loop(settings, 1)["steps/s"]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            beside = pqn_loop(settings, 1)["steps/s"]
        finally:
            busy.kill()
    return {"time beside a busy process, over time alone": alone / beside}


def machine() -> dict[str, float]:
    """The emulator and matrix products alone, on all cores, and the limit that they set."""
    threads, rng = cores(), np.random.default_rng(0)
    torch.set_num_threads(threads)
    envs = Atari("pong", min(8 * threads, 128), threads=threads)
    envs.reset(np.arange(envs.num_envs))
    calls = calls_a_second(lambda: envs.step(rng.integers(envs.num_actions, size=envs.num_envs)))
    dense, rows = Linear(2048, 2048).requires_grad_(False), torch.randn(2048, 2048)
    emulator, flops = envs.num_envs * calls, 2 * 2048**3 * calls_a_second(lambda: dense(rows))
    return {
        EMULATOR: emulator,
        "CPU matrix products, GFLOP/s": flops / 1e9,
        "CPU limit for PQN:S, steps/s": 1 / (1 / emulator + PQN_FLOP_A_STEP / flops),
    }


def grid_updates() -> dict[str, float]:
    """Updates of the authors' protocol on GridRoom-4, on one core, drawing the batch included."""
    torch.set_num_threads(1)
    settings, rng = resolve_grid({"preset": "paper"}), np.random.default_rng(0)
    world, seen = make_world(settings, 0), []
    world.reset(seed=1)
    for action in rng.integers(4, size=20_000).tolist():
        state = world.state
        seen.append((state, action, world.step(action)[1], world.state, False))
    buffer = EpisodeBuffer(torch.from_numpy(world.coordinates), settings.buffer_episodes)
    buffer.add(Steps.stack(seen))
    network, size = make_grid_network(settings, world), settings.encoder.batch_size
    learner = make_grid_learner(settings, network, make_objective(settings, settings.dim))

    def every_row(pairs: Pairs) -> Pairs:
        rows = pairs.observations[np.concatenate([pairs.source, pairs.target, pairs.anchors])]
        source, target, anchors = np.split(np.arange(len(rows)), [size, 2 * size])
        return replace(pairs, observations=rows, source=source, target=target, anchors=anchors)

    def both() -> tuple[float, float]:
        return (
            calls_a_second(lambda: learner.update(buffer.sample(size, rng)), 0.3),
            calls_a_second(lambda: learner.update(every_row(buffer.sample(size, rng))), 0.3),
        )

    distinct, every = map(median, zip(*[both() for _ in range(7)], strict=True))
    return {
        "grid updates/s, distinct states": distinct,
        "grid updates/s, all 1,024 rows": every,
        "grid speed-up": distinct / every,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rollouts", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--against", nargs="+", default=[], metavar="KEY=VALUE", help="run each with these too"
    )
    parser.add_argument("--baseline", type=Path, help="run each with this checkout's code too")
    parser.add_argument("--suites", nargs="*", choices=SUITES, default=SUITES)
    options = parser.parse_args()
    overrides = parse_overrides(options.set)
    contenders: dict[str, tuple[dict[str, Any], Path | None]] = {"": ({}, None)}
    contenders[" ".join(options.against)] = parse_overrides(options.against), None
    if options.baseline:
        contenders["baseline"] = {}, options.baseline
    measures = {"atari": machine, "grid": grid_updates, "busy": lambda: beside_busy(overrides)}

    loops, parts = [], []
    for _ in range(options.repeats):
        parts += [measures[suite]() for suite in options.suites if suite in measures]
        runs = [
            (suite, *case) for suite in options.suites for case in cases(suite, options.methods)
        ]
        for (suite, name, settings, length), contender in product(runs, contenders):
            changes, checkout = contenders[contender]
            settings = layer(settings, overrides, changes)
            measured = pqn_loop(settings, length * options.rollouts, checkout)
            loops.append({"suite": suite, "method": name, "with": contender} | measured)
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    print(f"{provenance.processor()}, {cores()} cores{gpu}", *options.set)
    alone = pd.DataFrame(parts).median()
    for name, value in alone.items():
        print(f"{name}: {value:,.2f}")
    if loops:
        table = pd.DataFrame(loops)
        if EMULATOR in alone:
            table["warm, % of emulator"] = (
                100 * table.warm[table.suite == "atari"] / alone[EMULATOR]
            )
        print(table.groupby(["suite", "method", "with"], sort=False).median().round(1).to_string())


if __name__ == "__main__":
    main()
