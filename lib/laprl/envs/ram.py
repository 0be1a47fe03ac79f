"""Random Atari games with the console's memory, which the vector emulator does not show."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from ale_py import Action, ALEInterface, LoggerMode, roms
from numpy.typing import NDArray

from laprl.envs.atari import FRAME_SKIP, Atari, add_noise

ADDRESSES = {
    "breakout": {
        "ball_x": 99,
        "ball_y": 101,
        "player_x": 72,
        "blocks": 77,
        "score": 84,
        "lives": 57,
    },
    "pong": {
        "ball_x": 49,
        "ball_y": 54,
        "player_y": 51,
        "enemy_y": 50,
        "score": 14,
        "enemy_score": 13,
    },
    "boxing": {"player_x": 32, "player_y": 34, "enemy_x": 33, "enemy_y": 35, "clock": 17},
}
"""From Anand et al., *Unsupervised State Representation Learning in Atari*."""


class Moment(NamedTuple):
    frames: NDArray[np.uint8]
    """As `Atari` gives them."""
    ram: NDArray[np.uint8]
    action: int
    last: bool
    """The action ended the game."""


def random_play(
    game: str,
    seed: int,
    *,
    max_frames: int = 108_000,
    noop_max: int = 30,
    sticky: float = 0.0,
    fire: bool = True,
    noise: float = 0.0,
) -> Iterator[Moment]:
    """Play one random game after another, under the rules of `Atari`. No run trains on these."""
    rng, specks = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    ale.setInt("random_seed", int(rng.integers(2**31)))
    ale.setFloat("repeat_action_probability", sticky)
    ale.setInt("max_num_frames_per_episode", max_frames)
    ale.loadROM(str(roms.get_rom_path(game)))
    actions = ale.getMinimalActionSet()
    down, across = map(_area_means, ale.getScreenDims(), Atari.shape)

    def shrunk(screens: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
        return (down @ np.maximum(screens[0], screens[-1]) @ across.T).round().astype(np.uint8)

    while True:
        ale.reset_game()
        opening = [Action.FIRE] * (Action.FIRE in actions)
        for action in opening + [Action.NOOP] * (rng.integers(noop_max or 1) - len(opening)):
            ale.act(action)
        first, lost, over = shrunk([ale.getScreenGrayscale()]), False, False
        stack = deque([0 * first] * 3 + [first], maxlen=4)
        while not over:
            ram, lives, screens = ale.getRAM(), ale.lives(), []
            choice = int(rng.integers(len(actions)))
            action = Action.FIRE if lost and fire and Action.FIRE in actions else actions[choice]
            for left in reversed(range(FRAME_SKIP)):
                ale.act(action)
                screens += [ale.getScreenGrayscale()] if left < 2 else []
            lost, over = ale.lives() < lives, ale.game_over()
            yield Moment(add_noise(np.stack(stack, -1), noise, specks), ram, choice, over)
            stack.append(shrunk(screens))


def _area_means(size: int, smaller: int) -> NDArray[np.float32]:
    """Return the matrix that shrinks one axis of a picture, by averaging the pixels covered."""
    edges = np.linspace(0, size, smaller + 1)[:, None]
    return (np.diff((edges - np.arange(size)).clip(0, 1), axis=0) * smaller / size).astype("f")
