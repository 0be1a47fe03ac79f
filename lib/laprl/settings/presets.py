"""Named layers of settings. `paper` is empty, because the defaults are the papers'."""

from typing import Any

from laprl.agents.methods import METHODS
from laprl.settings.schema import layer

# Few environments and few rollouts: fewer features, and every state of a rollout is used.
SMALL_ATARI: dict[str, Any] = {
    "steps": 200_000,
    "num_envs": 32,
    "rollout_steps": 16,
    "minibatches": 8,
    "lr": 4e-4,
    "lr_decay": True,
    "q_lambda": 0.8,
    "epsilon_final": 0.03,
    "network.centre": "all",
    "laplacian": {
        "dim": 32,
        "hops": 3,
        "sources": "all",
        "anchors": "all",
        "lr": 1.5e-4,
        "minibatches": 2,
    },
    "evaluation": {"episodes": 10, "envs": 5, "epsilon": 0.01, "fresh_rollouts": 4},
}

# With no TD branch, the head must find the ball among the Laplacian features, and keep up as they
# move. So there are more of them, they move slowly, and the head, which is cheap, trains harder.
SMALL_LAPLACIAN_ONLY: dict[str, Any] = {
    "epochs": 8,
    "minibatches": 4,
    "lr": 1e-3,
    "laplacian": {"dim": 256, "lr": 3e-5, "minibatches": 1},
}

# For the same CPU time, ALLO learns as well from a quarter of the frames. Rayleigh does not.
STRIDED_ALLO: dict[str, Any] = {"laplacian.stride": 4}

# The uniform policy's importance weights multiply along a pair's hops, and so does their variance.
# At ε = 0.03 with six actions, one hop leaves an effective 4% of the pairs, and two leave 0.1%.
# Clipping them would tame that, but would give the greedy action most of the weight.
UNIFORM_POLICY: dict[str, Any] = {"laplacian.hops": 1}

CONTROL = layer(
    SMALL_ATARI,
    {
        "steps": 300_000,
        "threads": 1,
        "rollout_steps": 32,
        "epochs": 4,
        "minibatches": 4,
        "lr": 1e-3,
        "q_lambda": 0.9,
        "epsilon_final": 0.2,  # An agent that never fails forgets what failure looks like.
        "epsilon_fraction": 0.2,
        "clip_rewards": False,
        "reward_scale": 0.1,
        "network.width": 128,
        "laplacian": {"dim": 16, "lr": 1e-3, "minibatches": 1},
        "evaluation": {"episodes": 20, "envs": 20, "epsilon": 0.0, "max_steps": 10_000},
    },
)

# Among a few states, one exploring step may end the game, and long returns would count that
# against the greedy policy. No two states look alike, so bootstrapping is safe.
CONTROL_DISCRETE: dict[str, Any] = {"q_lambda": 0.5}

MAZE = layer(
    CONTROL,
    {
        "steps": 512_000,
        "rollout_steps": 4,
        "num_envs": 256,
        "lr": 5e-3,  # A head on Laplacian features must keep up as they move.
        "gamma": 0.95,
        "q_lambda": 0.65,
        "epsilon_final": 0.1,
        "reward_scale": 1.0,
        "network.fourier": 32,
        "laplacian": {"dim": 11, "lr": 3e-3, "minibatches": 2, "moment_decay": 0.98},
        "log_points": 20,
    },
)

# PQN's published settings. The Laplacian branch is as wide as the TD one.
MINATAR: dict[str, Any] = {
    "steps": 10_000_000,
    "threads": 1,
    "lr": 5e-4,
    "lr_decay": True,
    "epsilon_final": 0.05,
    "clip_rewards": False,
    "network": {"width": 128, "padded": False},
    "laplacian": SMALL_ATARI["laplacian"] | {"dim": 128, "lr": 1e-4, "minibatches": 8},
    "evaluation": {"envs": 100, "max_steps": 10_000},
}

PQN_PRESETS = {
    "paper": {},
    "small": SMALL_ATARI,
    "minatar": MINATAR,
    "control": CONTROL,
    "maze": MAZE,
}
DEFAULT_PQN_PRESET = {"atari": "small", "minatar": "minatar", "gym": "control", "grid": "maze"}

GRID_PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "fast": {
        "dual_lr": 1e-4,
        "min_updates": 5000,
        "updates_per_step": 0.01,
        "encoder": {"fourier": 64, "lr": 2e-3, "lr_decay": True},
        "remedies": {"ritz": True, "policy_corrected": True, "whole_buffer": True},
    },
    # No two pictures are alike, so nothing is counted. Each step is replayed about once.
    "pixels": {
        "pictures": True,
        "objective": "rayleigh",
        "agent": "uniform",
        "goal": False,
        "slip": 0.0,
        "steps": 500_000,
        "block": 10_000,
        "learning_starts": 50_000,
        "buffer_episodes": 500,
        "min_updates": 1000,
        "updates_per_step": 0.001,
        "dual_lr": 1e-4,
        "encoder": {"name": "picture", "hidden": [128], "batch_size": 512},
        "encoder.lr": 1e-2,
        "encoder.lr_decay": True,
        "remedies": {"ritz": True},
        "log_points": 10,
    },
}


def pqn_preset(name: str, method: str, objective: str, discrete: bool) -> dict[str, Any]:
    """Return a preset's settings for this method and objective, and for `discrete` observations."""
    layers = [PQN_PRESETS[name]]
    if name == "small" and not METHODS[method].td_branches:
        layers += [SMALL_LAPLACIAN_ONLY, STRIDED_ALLO if objective.lower() == "allo" else {}]
    if name == "control" and discrete:
        layers.append(CONTROL_DISCRETE)
    if name in ("small", "minatar", "control") and METHODS[method].laplacian == "uniform":
        layers.append(UNIFORM_POLICY)
    return layer(*layers)
