"""A finished run, opened for use."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from laprl.agents.evaluation import Greedy, play
from laprl.agents.methods import METHODS
from laprl.agents.qlambda import epsilon_greedy
from laprl.agents.shapley import shapley_values
from laprl.build.parts import make_world
from laprl.build.pqn import make_device, make_envs, make_network
from laprl.envs.names import family
from laprl.envs.vector import seeded
from laprl.runs import sources, store
from laprl.runs.networks import ExportedQNetwork, load_network
from laprl.runs.raw import read_coordinates, read_raw
from laprl.runs.tensors import load_state
from laprl.runs.trust import Trust, require_module
from laprl.settings.environments import probe
from laprl.settings.errors import UserError
from laprl.settings.kinds import GridSettings, PQNSettings
from laprl.settings.stored import as_run, parse_stored

CHUNK = 256


@dataclass(frozen=True)
class Episode:
    """One game, with an entry a step. Values that the method lacks are None."""

    frames: list[NDArray[np.uint8]]
    """Empty if the environment cannot draw itself."""
    score: float
    features: NDArray[np.float32] | None
    """The Laplacian features, smoothest first, at the action taken."""
    shapley: NDArray[np.float32] | None
    """The TD and the Laplacian branch's values, measured from this game's mean embeddings."""


@dataclass(frozen=True)
class FinishedRun:
    settings: PQNSettings | GridSettings
    summary: dict[str, Any]
    metrics: list[dict[str, Any]]
    network: Any
    """A PQN run's Q-network, or a grid run's encoder."""
    folder: Path = Path()

    def best_device(self) -> torch.device:
        """Choose a device here for a PQN run's network, whichever one it was trained on."""
        assert isinstance(self.settings, PQNSettings)
        exported = isinstance(self.network, ExportedQNetwork)  # Its graphs are tied to the CPU.
        return make_device(
            self.settings.model_copy(update={"device": "cpu" if exported else "auto"})
        )

    @torch.no_grad()
    def features(self, observations: Any) -> torch.Tensor:
        """Return the Laplacian features, smoothest first: … × d, or … × actions × d.

        They are orthonormal on the final policy's play. `observations` are as the run's
        environment gives them, with any leading dimensions.
        """
        rows, batch = read_raw(self.settings, observations)
        read_out = self._read_out[1]
        on_grid = isinstance(self.settings, GridSettings)
        encode = self.network if on_grid else lambda part: self.network.embed(part)[-1]
        output = torch.cat([encode(part) for part in rows.split(CHUNK)])
        return (output @ read_out.to(output)).reshape(*batch, *output.shape[1:])

    def eigenvalues(self) -> torch.Tensor:
        return self._read_out[0].float().clone()

    @torch.no_grad()
    def act(self, observations: Any, rng: np.random.Generator | None = None) -> NDArray[np.int64]:
        """Return the best action for each observation or, given `rng`, one drawn from the policy.

        That is the ε-greedy policy of a PQN run's evaluation, or a grid agent's final one. A grid
        agent sees coordinates, even where its encoder sees pictures.
        """
        if isinstance(settings := self.settings, GridSettings):
            rows, batch = read_coordinates(observations)
            policy = self._policy[_cells(settings, rows.numpy())]
            if rng is None:
                return policy.argmax(1).reshape(batch)[()]
            return (rng.random((len(rows), 1)) > policy.cumsum(1)[:, :-1]).sum(1).reshape(batch)[()]
        self._require_agent()
        rows, batch = read_raw(settings, observations)
        parts = (self.network.values(self.network.embed(part)) for part in rows.split(CHUNK))
        values = torch.cat(list(parts)).numpy()
        actions = values.argmax(1)
        if rng is not None:
            actions, _ = epsilon_greedy(values, settings.evaluation.epsilon, rng)
        first = probe(settings.env).first_action if family(settings.env) == "gym" else 0
        return (first + actions).reshape(batch)[()]

    @cached_property
    def _policy(self) -> NDArray[np.float64]:
        return np.loadtxt(self.folder / store.POLICY, delimiter=",", skiprows=1)[:, 2:]

    @cached_property
    def _read_out(self) -> tuple[torch.Tensor, torch.Tensor]:
        settings, path = self.settings, self.folder / store.READING
        if isinstance(settings, PQNSettings) and not METHODS[settings.method].laplacian:
            raise UserError(f"{settings.method} has no Laplacian branch, and so no features")
        record = load_state(path) if path.exists() else {}
        on_grid = isinstance(settings, GridSettings)
        # The `read_out` of format 1 came from running moments, which were right on grids alone.
        if (
            matrix := record.get("orthonormal", record.get("read_out") if on_grid else None)
        ) is not None:
            return record["eigenvalues"], matrix
        from laprl.build.readout import grid_read_out, pqn_read_out

        if isinstance(settings, GridSettings):
            return grid_read_out(settings, self.network, self._policy)
        return pqn_read_out(settings, self.network, partial(make_envs, settings))

    def play(self, seed: int = 0, max_steps: int = 1000) -> Episode:
        """Play one game of a PQN run with the evaluation policy, for at most `max_steps`."""
        if isinstance(self.settings, GridSettings):
            raise UserError(f"{self.folder} is a grid run, and only a PQN run can play a game")
        self._require_agent()
        with seeded(seed):
            return self._play(self.settings, seed, max_steps)

    def _require_agent(self) -> None:
        if self.settings.kind == "features":
            raise UserError(f"{self.folder} is a reward-free run: it has features, and no agent")

    def _play(self, settings: PQNSettings, seed: int, max_steps: int) -> Episode:
        draws = family(settings.env) != "gym" or probe(settings.env).draws
        envs, rng = make_envs(settings, 1, render=draws), np.random.default_rng(seed)
        policy = Greedy(self.network, settings.evaluation.epsilon, rng)
        frames, seen, actions = [], [], []

        def choose(observations: NDArray[Any]) -> NDArray[np.int64]:
            if draws:
                frames.append(envs.render())
            actions.append(policy(observations))
            seen.append(policy.embeddings)
            return actions[-1]

        for moment in play(envs, choose, 1, rng):
            score = float(moment.step.score[0])
            if len(actions) >= max_steps:
                break
        embeddings = [torch.cat(branch) for branch in zip(*seen, strict=True)]
        method, shapley = self.network.method, None
        if method.fusion:
            taken = torch.from_numpy(np.concatenate(actions)).to(policy.device)
            means = [embedding.mean(0) for embedding in embeddings]
            shapley = shapley_values(self.network, embeddings, means, taken).cpu().numpy()
        features = (
            (embeddings[-1] @ self._read_out[1].float()).numpy() if method.laplacian else None
        )
        return Episode(frames, score, features, shapley)


def load_run(folder: str | Path, trust: Trust = False) -> FinishedRun:
    """Open the finished run in `folder`, with its network on the CPU.

    Without `trust` this runs no code from the folder. A run that needs a module which you have not
    imported, or its exported graphs, is then refused, and the message names what would run.
    """
    folder = Path(folder).absolute()
    if not (folder / store.SUMMARY).exists():
        raise UserError(f"{folder} holds no finished run: it has no {store.SUMMARY}")
    values = store.read_record(folder / store.CONFIG)["settings"]
    plug_ins = parse_stored(values).plug_ins()
    if "environment" in plug_ins:
        require_module(folder, "environment", plug_ins["environment"], trust)
    settings = as_run(values)
    if isinstance(settings, PQNSettings):
        make: Any = partial(make_network, settings, make_envs(settings, 1))
    elif isinstance(settings, GridSettings):
        from laprl.build.grid import make_grid_network

        make = partial(make_grid_network, settings, make_world(settings, settings.seed))
    else:
        raise UserError(f"{folder} holds a Shapley analysis, and no run")

    def build() -> Any:
        if "encoder" in plug_ins:
            require_module(folder, "encoder", plug_ins["encoder"], trust)
        return make()

    method = METHODS[settings.method] if isinstance(settings, PQNSettings) else None
    network = load_network(folder, build, method, trust is True, plug_ins.get("encoder"))
    sources.recorder.note(folder / store.WEIGHTS)  # A run that opens this one depends on it.
    summary = store.read_record(folder / store.SUMMARY)
    return FinishedRun(settings, summary, store.read_metrics(folder), network, folder)


def _cells(settings: GridSettings, coordinates: NDArray[Any]) -> NDArray[np.int64]:
    floor = make_world(settings, settings.seed).floor
    exact = (coordinates + 0.5) * floor.shape
    row, column = np.minimum(exact.round(), np.array(floor.shape) - 1).astype(int).T
    if wrong := np.flatnonzero(
        ~floor[row, column] | (abs(exact - exact.round()) > 0.01).any(1)
    ).tolist():
        raise UserError(f"observations: {coordinates[wrong[0]]} is no free cell of {settings.map}")
    return (floor.cumsum().reshape(floor.shape) - 1)[row, column]


def train_example() -> Path:
    """Train a very short Fusion run and return its folder, for notebooks that are given none."""
    print("No run was named, so a very short one is trained first. That takes about a minute.")
    folder = Path(tempfile.mkdtemp(prefix="laprl-"))
    command = [sys.executable, "-P", "-m", "laprl", "train", "pqn", "--out", str(folder)]
    short = ["env=breakout", "steps=4096", "evaluation={episodes: 2, max_steps: 500}"]
    ended = subprocess.run([*command, *(f"--set={s}" for s in short)], capture_output=True)
    if ended.returncode:
        raise RuntimeError(ended.stderr.decode())
    return folder
