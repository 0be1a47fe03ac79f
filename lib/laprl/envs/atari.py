"""Atari on ale-py's native vector environment."""

from functools import cache
from statistics import NormalDist
from typing import Any

import ale_py
import numpy as np
from ale_py.vector_env import AtariVectorEnv
from numpy.typing import NDArray

from laprl.envs.vector import Step, VectorEnv

FRAME_SKIP = 4
SMALLEST_COUNTER = 10_000
"""Score counters have four to seven decimal digits."""


class Atari(VectorEnv):
    """Four stacked 84 × 84 grey frames, minimal actions and raw rewards.

    With `life_loss`, a lost life is terminal but the game goes on. With `fire`, the step after
    a lost life presses FIRE whatever the action, as many games wait for that. With `noise`, all
    four frames of each observation get new noise.
    """

    shape = (84, 84, 4)

    def __init__(
        self,
        game: str,
        num_envs: int,
        *,
        threads: int = 1,
        max_frames: int = 108_000,
        noop_max: int = 30,
        sticky: float = 0.0,
        life_loss: bool = True,
        fire: bool = True,
        noise: float = 0.0,
    ) -> None:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._ale = AtariVectorEnv(
            game,
            num_envs,
            num_threads=min(threads, num_envs),
            max_num_frames_per_episode=max_frames,
            repeat_action_probability=sticky,
            autoreset_mode="SameStep",
            frameskip=FRAME_SKIP,
            noop_max=noop_max,
            life_loss_info=life_loss,  # episodic_life would restart the game at the first loss
            reward_clipping=False,
        )
        self.game, self.num_envs, self._sent, self._noise = game, num_envs, False, noise
        self.num_actions = int(self._ale.single_action_space.n)  # type: ignore[attr-defined]
        actions = self._ale.ale.get_action_set()
        has_fire = fire and ale_py.Action.FIRE in actions
        self._fire = actions.index(ale_py.Action.FIRE) if has_fire else None

    def reset(self, seeds: NDArray[np.int64]) -> NDArray[Any]:
        self._catch_up()
        self._stacks: NDArray[np.uint8]
        self._stacks, info = self._ale.reset(seed=seeds)
        self._frame, self._score = info["episode_frame_number"], np.zeros(self.num_envs)
        self._lives, self._lost = info["lives"], np.zeros(self.num_envs, bool)
        self._rng = np.random.default_rng(seeds)
        return self._see(self._stacks)

    def send(self, actions: NDArray[np.int64]) -> None:
        if actions.min() < 0 or actions.max() >= self.num_actions:  # The emulator would hang.
            raise ValueError(f"{self.game} has the actions 0 to {self.num_actions - 1}")
        self._catch_up()
        if self._fire is not None:
            actions = np.where(self._lost, self._fire, actions)
        self._ale.send(np.ascontiguousarray(actions, np.int64))
        self._sent = True

    def receive(self) -> Step:
        self._sent = False
        self._stacks, points, terminal, truncated, info = self._ale.recv()
        reward = unwrap_rewards(self.game, points)
        # `info` is from after the reset, and some games have no lives: only the clock tells.
        reset = (info["episode_frame_number"] < self._frame) | truncated
        score = self._score + reward
        self._frame, self._score = info["episode_frame_number"], np.where(reset, 0, score)
        self._lives, self._lost = info["lives"], (info["lives"] < self._lives) & ~reset
        timed_out = truncated & ~terminal
        last = info.get("final_obs", self._stacks)[timed_out]  # Its other rows are garbage.
        observation, last = self._see(self._stacks), self._see(last)
        return Step(observation, reward, terminal, timed_out, last, reset, truncated, score)

    def render(self) -> NDArray[np.uint8]:
        return self._stacks[0, -1].repeat(3, 0).repeat(3, 1)

    def _see(self, stacks: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return add_noise(stacks, self._noise, self._rng).transpose(0, 2, 3, 1)

    def _catch_up(self) -> None:
        """Finish a step that an interrupt has left between `send` and `receive`."""
        if self._sent:
            self.receive()


def add_noise(
    frames: NDArray[np.uint8], deviation: float, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Add Gaussian noise, whose standard `deviation` is a share of 255, and clip the result."""
    if not deviation:
        return frames
    noisy = _quantiles(deviation).take(np.frombuffer(rng.bytes(frames.size), np.uint8))
    return (noisy.reshape(frames.shape) + frames).clip(0, 255).astype(np.uint8)


@cache
def _quantiles(deviation: float) -> NDArray[np.int16]:
    """Tabulate the noise for each random byte. Normal draws would be slower than the emulator."""
    normal = NormalDist(0, 255 * deviation)
    return np.array([round(normal.inv_cdf((byte + 0.5) / 256)) for byte in range(256)], np.int16)


@cache
def action_names(game: str) -> list[str]:
    return [action.name for action in Atari(game, 1)._ale.ale.get_action_set()]


def unwrap_rewards(game: str, points: NDArray[Any]) -> NDArray[np.float64]:
    """Return the true points. ALE reports a score counter that wraps round as a huge loss.

    No game takes away so much at once but Skiing, whose rewards are a clock and not a counter.
    """
    reward = points.astype(np.float64)
    if game == "skiing" or reward.min() >= 0:
        return reward
    span = 10 ** np.ceil(np.log10(np.maximum(-reward, SMALLEST_COUNTER)))
    return reward + span * (reward < -0.75 * span)
