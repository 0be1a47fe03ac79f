"""Rough costs of runs, for the time left and for `--dry-run`.

The rates are those of one core of the machine in docs/performance.md.
"""

from statistics import median

from laprl.agents.methods import METHODS
from laprl.envs.names import family
from laprl.pipeline.jobs import Job
from laprl.study import store
from laprl.study.settings import GridSettings, PQNSettings, ShapleySettings

START_SECONDS = 6.0
TYPICAL_GAME_STEPS = 2000
# Seconds an environment step: to emulate, to encode, and to encode and back-propagate.
STEP_SECONDS = {
    "atari": (5.5e-4, 3e-4, 8e-4),
    "gym": (3e-5, 1e-5, 2e-5),
    "grid": (1.5e-5, 5e-6, 1e-5),
}


def core_seconds(job: Job) -> float:
    settings = job.settings
    if isinstance(settings, GridSettings):
        updates = settings.updates_per_step * max(settings.steps - settings.learning_starts, 0)
        cells = min(
            (settings.layout or "").count("."), 10**4 if settings.remedies.whole_buffer else 1024
        )
        encoder = max(updates, settings.min_updates) * (1.5e-3 + 1.3e-5 * cells)
        return (
            START_SECONDS + encoder + settings.steps * (1.5e-3 if settings.agent == "dqn" else 5e-5)
        )
    run = job.trained
    assert isinstance(run, PQNSettings)
    emulate, encode, train = STEP_SECONDS[family(run.env)]
    method = METHODS[run.method]
    act = emulate + encode * (method.td_branches + bool(method.laplacian))
    game = act * min(run.evaluation.max_steps, TYPICAL_GAME_STEPS)
    if isinstance(settings, ShapleySettings):
        return START_SECONDS + 2 * settings.episodes * game
    learn = train * (run.epochs * method.td_branches + bool(method.laplacian))
    return START_SECONDS + run.steps * (act + learn) + run.evaluation.episodes * game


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
