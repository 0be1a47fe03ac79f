"""A finished PQN run, opened in a notebook."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from laprl.agents.evaluation import Greedy, play
from laprl.agents.qnetwork import QNetwork
from laprl.agents.shapley import shapley_values
from laprl.study import store
from laprl.study.build_pqn import make_envs, make_network
from laprl.study.errors import UserError
from laprl.study.settings import PQNSettings
from laprl.study.stored import as_run


@dataclass(frozen=True)
class Episode:
    """One game, with an entry a step. Values that the method lacks are None."""

    frames: list[NDArray[np.uint8]]
    score: float
    features: NDArray[np.float32] | None
    """The Laplacian branch's output, at the action taken."""
    shapley: NDArray[np.float32] | None
    """The TD and the Laplacian branch's values, measured from this game's mean embeddings."""


@dataclass(frozen=True)
class FinishedRun:
    settings: PQNSettings
    summary: dict[str, Any]
    metrics: list[dict[str, Any]]
    network: QNetwork

    def play(self, seed: int = 0, max_steps: int = 1000) -> Episode:
        """Play one game with the evaluation policy, for at most `max_steps`."""
        envs, rng = make_envs(self.settings, 1, render=True), np.random.default_rng(seed)
        policy = Greedy(self.network, self.settings.evaluation.epsilon, rng)
        frames, seen, actions = [], [], []

        def choose(observations: NDArray[Any]) -> NDArray[np.int64]:
            frames.append(envs.render())
            actions.append(policy(observations))
            seen.append(policy.embeddings)
            return actions[-1]

        for moment in play(envs, choose, 1, rng):
            score = float(moment.step.score[0])
            if len(frames) >= max_steps:
                break
        embeddings = [torch.cat(branch) for branch in zip(*seen, strict=True)]
        method, shapley = self.network.method, None
        if method.fusion:
            taken = torch.from_numpy(np.concatenate(actions)).to(policy.device)
            means = [embedding.mean(0) for embedding in embeddings]
            shapley = shapley_values(self.network, embeddings, means, taken).cpu().numpy()
        features = embeddings[-1].cpu().numpy() if method.laplacian else None
        return Episode(frames, score, features, shapley)


def load_run(folder: str | Path) -> FinishedRun:
    """The settings, summary, metrics and network, on the CPU, of the run in `folder`."""
    folder = Path(folder)
    if not (folder / store.SUMMARY).exists():
        raise UserError(f"{folder} holds no finished run: it has no {store.SUMMARY}")
    settings = as_run(store.read_record(folder / store.CONFIG)["settings"])
    if not isinstance(settings, PQNSettings):
        raise UserError(f"{folder} is not a PQN run")
    network = make_network(settings, make_envs(settings, 1))
    network.load_state_dict(safetensors.torch.load_file(folder / store.WEIGHTS))
    summary = store.read_record(folder / store.SUMMARY)
    return FinishedRun(settings, summary, store.read_metrics(folder), network)


def train_example() -> Path:
    """The folder of a new, very short Fusion run, for notebooks that are given none."""
    folder = Path(tempfile.mkdtemp(prefix="laprl-"))
    command = [sys.executable, "-P", "-m", "laprl", "train", "pqn", "--out", str(folder)]
    short = ["env=breakout", "steps=4096", "evaluation={episodes: 2, max_steps: 500}"]
    ended = subprocess.run([*command, *(f"--set={s}" for s in short)], capture_output=True)
    if ended.returncode:
        raise RuntimeError(ended.stderr.decode())
    return folder
