"""Steps a second of the real training notebook, beside this machine's limit.

Every figure is a median over repeats, and the repeats are interleaved. Run it on an idle machine.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import torch

from laprl.agents.methods import METHODS
from laprl.agents.replay import EpisodeBuffer, Steps
from laprl.build.devices import cores
from laprl.build.grid import make_grid_learner, make_grid_network
from laprl.build.parts import make_objective, make_world
from laprl.envs.atari import Atari
from laprl.laplacian.graph import Pairs
from laprl.launch.execute import execute
from laprl.runs import provenance, store
from laprl.settings.resolve import resolve_grid, settle
from laprl.settings.schema import layer, parse_overrides
from laprl.studies.single import single

PQN_FLOP_A_STEP = 118e6
"""One forward pass to act, and two epochs forward and backward, of the Atari encoder."""
PARTS = ("emulation", "acting", "td", "laplacian")
SUITES = ["atari", "minatar", "grid", "busy"]
MINATAR = {"env": "minatar:breakout", "preset": "minatar"}
LOOP_ONLY = {"evaluation": {"episodes": 1, "max_steps": 25, "fresh_rollouts": 0}}
LOG_EVERY = 10
"""Rollouts. Those that are logged give the warm rate, which leaves out compilation."""


def calls_a_second(call: Callable[[], object], seconds: float = 1.5) -> float:
    call()
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        call()
        calls += 1
    return calls / elapsed


def pqn_loop(method: str, rollouts: int, overrides: dict[str, Any]) -> dict[str, float]:
    """One run of train_pqn.ipynb: unless `overrides` differ, on Pong at the `paper` settings."""
    shared = layer({"env": "pong", "method": method, "preset": "paper"}, LOOP_ONLY, overrides)
    steps = rollouts * settle("pqn", shared, "")[0].rollout_size
    length = {"steps": steps, "log_points": max(rollouts // LOG_EVERY, 1)}
    with tempfile.TemporaryDirectory() as folder:
        job = single("pqn", length, Path(folder), defaults=shared)
        if (outcome := execute(job, cores())).state != "done":
            raise SystemExit(f"{method} failed: {outcome.cause}")
        summary = store.read_record(job.folder / store.SUMMARY)
        logged = store.read_metrics(job.folder)
    seconds = summary["train_seconds"]
    return {
        "steps/s": summary["steps"] / seconds,
        "warm": median(row["steps_per_second"] for row in logged),
        "peak MB": summary["peak_memory_mb"],
        **{f"{part} %": 100 * summary["seconds"].get(part, 0) / seconds for part in PARTS},
    }


def beside_busy(overrides: dict[str, Any]) -> dict[str, float]:
    """A rollout of PQN:S on all cores, alone and beside a process that keeps one core busy."""
    alone = pqn_loop("PQN:S", 1, overrides)["steps/s"]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            beside = pqn_loop("PQN:S", 1, overrides)["steps/s"]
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
    matrix = torch.randn(2048, 2048)
    emulator, flops = envs.num_envs * calls, 2 * 2048**3 * calls_a_second(lambda: matrix @ matrix)
    return {
        "emulator alone, steps/s": emulator,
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
    parser.add_argument("--suites", nargs="*", choices=SUITES, default=SUITES)
    options = parser.parse_args()
    overrides = parse_overrides(options.set)
    changes = {"": {}, " ".join(options.against): parse_overrides(options.against)}
    # MinAtar's rollouts are as long as Atari's, and ten times as quick.
    lengths = {"atari": (options.rollouts, {}), "minatar": (4 * options.rollouts, MINATAR)}
    measures = {"atari": machine, "grid": grid_updates, "busy": lambda: beside_busy(overrides)}

    loops, parts = [], []
    for _ in range(options.repeats):
        parts += [measures[suite]() for suite in options.suites if suite in measures]
        for suite, method, change in product(options.suites, options.methods, changes):
            if suite in lengths:
                rollouts, settings = lengths[suite]
                measured = pqn_loop(method, rollouts, settings | overrides | changes[change])
                loops.append({"suite": suite, "method": method, "with": change} | measured)
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    print(f"{provenance.processor()}, {cores()} cores{gpu}", *options.set)
    for name, value in pd.DataFrame(parts).median().items():
        print(f"{name}: {value:,.2f}")
    if loops:
        print(
            pd.DataFrame(loops)
            .groupby(["suite", "method", "with"], sort=False)
            .median()
            .round()
            .astype(int)
            .to_string()
        )


if __name__ == "__main__":
    main()
