"""Rough costs of runs, for the time left and for `--dry-run`.

The rates are those of one core of the machine in docs/performance.md. Whatever a study has
measured, in its run store or its tables, corrects them.
"""

from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

from laprl.agents.methods import METHODS
from laprl.envs.names import family
from laprl.runs import store
from laprl.settings.kinds import GridSettings, PQNSettings, ShapleySettings
from laprl.studies.jobs import Job

START_SECONDS = 2.0
TYPICAL_GAME_STEPS = 2000


class Rates(NamedTuple):
    """Seconds. Those of networks are for one branch."""

    start: float  # to make and reset an environment
    emulate: float  # one step
    encode: float  # one observation
    train: float  # the same, and back-propagate it
    call: float  # a forward pass, beside its observations
    update: float  # an optimiser's step


RATES = {
    "atari": Rates(0.45, 8e-4, 4e-4, 1.2e-3, 2e-3, 0.025),
    "minatar": Rates(0, 1.5e-5, 1e-5, 2.5e-5, 2e-4, 1e-3),
    "gym": Rates(0, 3e-5, 3e-6, 6e-6, 2e-4, 1.5e-3),
    "grid": Rates(0, 1.2e-5, 6e-6, 8e-6, 2e-4, 1e-3),
}


def core_seconds(job: Job) -> float:
    return loop_seconds(job) + other_seconds(job)


def loop_seconds(job: Job) -> float:
    """What a run records as `train_seconds`."""
    run = job.settings
    if isinstance(run, GridSettings):
        updates = run.updates_per_step * max(run.steps - run.learning_starts, 0)
        cells = min((run.layout or "").count("."), 10**4 if run.remedies.whole_buffer else 1024)
        step = {"uniform": 2e-5, "dqn": 1.5e-3}.get(run.agent, 7e-5)
        step += 9e-5 * run.remedies.policy_corrected
        pixels = 2 * run.encoder.batch_size * len(run.layout or "")
        update = 1.4e-3 + (1.3e-7 * pixels if run.pictures else 1.7e-5 * cells)
        return max(updates, run.min_updates) * update * (run.control == "none") + run.steps * step
    if not isinstance(run, PQNSettings):
        return 0.0
    rates, method = RATES[family(run.env)], METHODS[run.method]
    td = run.epochs * (
        method.td_branches * rates.train + run.minibatches * rates.update / run.rollout_size
    )
    laplacian = rates.train + run.laplacian.minibatches * rates.update / run.rollout_size
    laplacian *= bool(method.laplacian) and run.laplacian.control == "none"
    act = _step_seconds(run, run.num_envs)
    pretraining = run.laplacian.pretrain_steps * bool(method.laplacian) * (act + laplacian)
    return pretraining + run.steps * (act + td + laplacian * (not run.laplacian.freeze))


def other_seconds(job: Job) -> float:
    """Starting, and playing the games that are scored or explained."""
    run = job.trained
    if not isinstance(run, PQNSettings):
        return START_SECONDS
    explaining = isinstance(job.settings, ShapleySettings)
    episodes = getattr(job.settings, "episodes", run.evaluation.episodes)
    envs, steps = (
        min(run.evaluation.envs, episodes),
        min(run.evaluation.max_steps, TYPICAL_GAME_STEPS),
    )
    steps = steps * 3 // 5 if family(run.env) == "atari" else steps // 5
    start = RATES[family(run.env)].start
    games = envs * start + episodes * steps * _step_seconds(run, envs)
    games += 0 if explaining else run.evaluation.held_out_steps * _step_seconds(run, 128)
    return START_SECONDS + (2 * games if explaining else games + run.num_envs * start)


def estimates(jobs: list[Job], recorded: Mapping[str, float]) -> tuple[dict[str, float], str]:
    """Seconds by label, and what they rest on. `recorded` has the tables' `train_seconds`."""
    if pace := observed_pace(jobs):
        return {j.label: pace * core_seconds(j) for j in jobs}, "at the pace of its finished runs"
    known = [job for job in jobs if job.label in recorded and loop_seconds(job)]
    pace = median(recorded[job.label] / loop_seconds(job) for job in known) if known else 1
    seconds = {
        job.label: recorded.get(job.label, pace * loop_seconds(job)) + pace * other_seconds(job)
        for job in jobs
    }
    return (
        seconds,
        "at the pace that its tables record" if known else "on one CPU core each, roughly",
    )


def _step_seconds(run: PQNSettings, envs: int) -> float:
    rates, method = RATES[family(run.env)], METHODS[run.method]
    branches = method.td_branches + bool(method.laplacian)
    return rates.emulate + branches * (rates.encode + rates.call / envs)


def disk_bytes(job: Job) -> int:
    """A finished run's folder: weights, metrics and the executed notebook."""
    settings = job.settings
    if isinstance(settings, PQNSettings):
        method = METHODS[settings.method]
        branches = method.td_branches + bool(method.laplacian)
        return 300_000 + branches * (8_000_000 if family(settings.env) == "atari" else 200_000)
    return 1_000_000 if isinstance(settings, GridSettings) else 20_000


def observed_pace(jobs: list[Job]) -> float | None:
    """Wall seconds for each estimated core-second, over the runs that finished in one go."""
    summaries = [(job, store.read_record(job.folder / store.SUMMARY)) for job in jobs if job.done]
    paces = [s["wall_seconds"] / core_seconds(job) for job, s in summaries if not s["resumes"]]
    return median(paces) if paces else None


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"
