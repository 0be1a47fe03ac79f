"""Find the settings that cannot affect a run, such as `atari.sticky` on MinAtar.

Such a setting is called idle. Accepting one would let a user believe in an experiment that never
ran, so it is refused, unless other runs share it and it affects one of those.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from laprl.agents.methods import METHODS
from laprl.envs.names import family
from laprl.settings.errors import UserError
from laprl.settings.kinds import GridSettings, Loss, PQNSettings
from laprl.settings.schema import dotted

Idle = dict[str, str]
"""The reason why each idle setting is so, by its dotted name."""
Rules = Iterator[tuple[str, str]]
"""Names of idle settings or of whole groups, separated by spaces, and their reason."""

RANDOMNESS = {"atari": "atari.sticky", "minatar": "minatar.sticky", "grid": "world.slip"}
REWARD_ONLY = (
    "epochs minibatches max_grad_norm gamma q_lambda epsilon_start epsilon_final epsilon_fraction "
    "clip_rewards reward_scale compile cuda_graphs overlap network.normalise evaluation.episodes "
    "evaluation.envs evaluation.epsilon evaluation.max_steps"
)


def find_idle(settings: PQNSettings | GridSettings, given: Mapping[str, Any], source: str) -> Idle:
    """Say which of the `given` settings cannot affect the run that has `settings`.

    The rules describe the notebooks as they are shipped. An edited one may read anything, so a
    setting that its `source` spells out, as in `cfg.laplacian.hops`, is never idle.
    """
    rules = list(_environment(settings)) if isinstance(settings, PQNSettings) else []
    if settings.init.run is None:
        rules.append(("init", "there is no run to start from; did you mean to set init.run too?"))
    if settings.notebook is None:
        rules += _pqn(settings) if isinstance(settings, PQNSettings) else _grid(settings)
        rules.append(("extra", "the notebook does not read cfg.extra; did you mean to name one?"))
    idle: Idle = {}
    for name in dotted(given):
        if _is_spelt_out(name, source):
            continue
        for names, reason in rules:
            if any(f"{name}.".startswith(f"{group}.") for group in names.split()):
                idle.setdefault(name, reason)
    return {name: reason for name, reason in idle.items() if name != "init.run"}


def require_effect(given: Mapping[str, Any], runs: Sequence[Idle]) -> None:
    """Refuse a setting that is idle in every one of the runs that it was given to."""
    for name in dotted(given):
        if runs and all(name in idle for idle in runs):
            raise UserError(f"{name} would have no effect: {runs[0][name]}")


def _is_spelt_out(name: str, source: str) -> bool:
    free_form = re.search(r"^extra\b|objective_options", name)
    spelling = free_form[0] if free_form else f"cfg.{name}"
    return bool(re.search(rf"{r'[.]' * bool(free_form)}{re.escape(spelling)}\b", source))


def _environment(settings: PQNSettings) -> Rules:
    env, kind = settings.env, family(settings.env)
    meant = f"; did you mean {RANDOMNESS[kind]}?" if kind in RANDOMNESS else ""
    for other, name in RANDOMNESS.items():
        if other != kind:
            yield name, f"it is not a rule of {env}{meant}"
    if kind != "atari":
        yield "atari evaluation.held_out_steps", f"it is for Atari games, and {env} is none"
    if kind != "grid":
        yield "world network.fourier", f"it is for grid worlds, and {env} is none"
    if not settings.world.pictures:
        yield "world.distractors", "they are in pictures; did you mean world.pictures=true too?"
    if kind != "gym":
        yield "observation", f"it is for Gymnasium environments, and {env} is none"


def _pqn(settings: PQNSettings) -> Rules:
    name, method, lap = settings.method, METHODS[settings.method], settings.laplacian
    yield from _network(settings)
    if method.laplacian is None:
        unused = [f"laplacian.{key}" for key in type(lap).model_fields]
        if method.td_branches == 2:
            unused.remove("laplacian.dim")  # It is the width of the second TD branch.
        else:
            yield "network.normalise", f"{name} has no second branch to normalise"
        lacks = f"{name} has no Laplacian branch; did you mean"
        yield "laplacian.lr", f"{lacks} lr?"
        yield " ".join(unused), f"{lacks} an L: or F: method?"
        yield "evaluation.fresh_rollouts evaluation.held_out_steps", f"{lacks} an L: or F: method?"
        return
    if settings.reward_free:
        yield "lr", "a reward-free run learns no Q; did you mean laplacian.lr?"
        yield REWARD_ONLY, "a reward-free run plays at random, and learns no Q"
        yield "laplacian.pretrain_decay", "all its steps are pretraining; did you mean lr_decay?"
        yield "laplacian.pretrain_steps", "all its steps are pretraining; did you mean steps?"
        yield (
            "laplacian.freeze laplacian.settle",
            "it is for an agent that reads these features",
        )
    yield from _loss(lap, "laplacian.", "laplacian.lr laplacian.max_grad_norm laplacian.stride")
    if lap.minibatches > 1 or lap.freeze or settings.reward_free or ":" in settings.network.encoder:
        yield "laplacian.stride", "it is for one update a rollout, by an agent's built-in encoder"
    if lap.stride > 1 and math.gcd(lap.stride, settings.num_envs) == 1:
        yield "laplacian.stride", f"it does not divide the {settings.num_envs} environments"
    if method.laplacian != "uniform":
        weights = "laplacian.form laplacian.last_ratio laplacian.clip laplacian.self_normalise"
        yield weights, f"{name} has no importance weights; did you mean a UNI method?"
    if lap.freeze:
        yield "laplacian.settle", "the branch is frozen from the start"
    if lap.hops == 1:
        yield "laplacian.hop_discount", "there is one hop; did you mean to raise laplacian.hops?"
    if not (lap.wide_start or lap.control == "wide"):
        yield "laplacian.wide_steps", "there is no wide read-out; did you mean wide_start too?"
    if not (lap.pretrain_steps or settings.reward_free):
        yield "laplacian.pretrain_decay", "there is no pretraining; did you mean lr_decay?"
        if lap.freeze:
            yield "laplacian.lr", "the branch is frozen; did you mean lr, or pretrain_steps too?"


def _network(settings: PQNSettings) -> Rules:
    network, kind = settings.network, family(settings.env)
    pictures = kind in ("atari", "minatar") or (kind == "grid" and settings.world.pictures)
    pictures |= kind == "gym" and settings.observation.layout != "flat"
    if pictures and network.encoder == "auto":
        yield "network.layers", "the encoder of pictures has one dense layer"
    if pictures:
        yield "network.fourier", "it is for coordinates, and this run sees pictures"
    if (kind == "atari" or not pictures) and network.encoder == "auto":
        yield "network.padded", "it is for small pictures, such as MinAtar's"
    if network.centre == "none":
        yield "network.centre_rate", "nothing is centred; did you mean network.centre too?"


def _grid(settings: GridSettings) -> Rules:
    agent, remedies = settings.agent, settings.remedies
    steps = "encoder.lr encoder.lr_decay updates_per_step min_updates wide_start"
    yield from _loss(settings, "", steps)
    yield "init.part", "a grid run starts from the whole encoder"
    if not settings.pictures:
        yield "distractors", "they are in pictures; did you mean pictures=true too?"
    if agent not in ("ppo", "vpg"):
        yield "ppo", f"the agent is {agent}; did you mean agent=ppo?"
    if agent == "vpg":
        yield "ppo.clip", "VPG does not clip; did you mean agent=ppo?"
    if agent != "dqn":
        yield "dqn", f"the agent is {agent}; did you mean agent=dqn?"
    if remedies.policy_corrected:
        switch = "did you mean remedies.policy_corrected=false too?"
        yield "buffer_episodes", f"policy-corrected replay keeps every step; {switch}"
    if remedies.whole_buffer:
        switch = "did you mean remedies.whole_buffer=false too?"
        yield "encoder.batch_size", f"each update takes the whole buffer; {switch}"
    if not settings.encoder.fourier:
        yield "encoder.fourier_scale", "there are no waves; did you mean encoder.fourier too?"


def _loss(loss: Loss, prefix: str, steps: str) -> Rules:
    """Yield an objective's idle settings. `steps` names those that a control has no use for."""
    duals, barrier = f"{prefix}dual_lr {prefix}barrier_growth", f"{prefix}barrier"
    if loss.control != "none":
        yield f"{steps} {duals} {barrier}", f"the control {loss.control} takes no gradient step"
    if loss.objective in ("agdo", "gdo", "ggdo") or loss.spans:
        yield duals, f"{loss.objective} has no duals; did you mean the objective allo?"
    if loss.spans:
        yield barrier, f"{loss.objective} has no penalty; did you mean the objective allo or agdo?"
