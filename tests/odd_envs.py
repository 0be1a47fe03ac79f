"""Environments whose spaces or rewards are legal in Gymnasium and unusual."""

import random

import gymnasium as gym
import numpy as np


class Lamp(gym.Env):
    """Each step lights the left or the right half of the picture; naming that half pays."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, shape, dtype, width_axis, prize=1.0):
        self.high = 255 if dtype == np.uint8 else 1
        self.observation_space = gym.spaces.Box(0, self.high, shape, dtype)
        self.width_axis, self.prize = width_axis, prize

    def picture(self):
        self.side = int(self.np_random.integers(2))
        picture = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        np.array_split(picture, 2, self.width_axis)[self.side][...] = self.high
        return picture

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.picture(), {}

    def step(self, action):
        reward = self.prize * float(action == self.side)
        return self.picture(), reward, False, False, {}


def loose_cartpole(low=-1e4, high=1e4):
    env = gym.Wrapper(gym.make("CartPole-v1"))
    env.observation_space = gym.spaces.Box(low, high, (4,))
    return env


def broken():
    raise RuntimeError("no licence\nfor the simulator")


gym.register("LooseCartPole-v0", loose_cartpole)
gym.register("LessLooseCartPole-v0", loose_cartpole, kwargs={"low": -100, "high": 100})
gym.register("Broken-v0", broken)
for name, arguments in {
    "StackedColour-v0": ((12, 84, 84), np.uint8, 2),
    "StackOfPictures-v0": ((4, 64, 64, 3), np.uint8, 2),
    "FloatPicture-v0": ((84, 84, 3), np.float32, 1),
    "SmallFloatPicture-v0": ((8, 8, 3), np.float32, 1),
    "SmallBoard-v0": ((4, 4, 16), np.uint8, 1),
    "Bytes-v0": ((8,), np.uint8, 0),
    "ArrayReward-v0": ((4,), np.float32, 0, np.ones(1)),
    "TwoRewards-v0": ((4,), np.float32, 0, np.ones(2)),
    "Tennis-v1": ((4,), np.float32, 0),
}.items():
    keys = ("shape", "dtype", "width_axis", "prize")
    gym.register(name, Lamp, max_episode_steps=20, kwargs=dict(zip(keys, arguments, strict=False)))


class Gusty(gym.Env):
    """It draws from NumPy's and Python's global generators, and ignores its seed."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.x = np.random.uniform(-0.5, 0.5)
        return np.float32([self.x]), {}

    def step(self, action):
        self.x = float(np.clip(self.x + 0.1 * (2 * action - 1) + random.gauss(0, 0.2), -1, 1))
        return np.float32([self.x]), 1 - abs(self.x), False, False, {}


gym.register("Gusty-v0", Gusty, max_episode_steps=20)
gym.register("OneStep-v0", Gusty, max_episode_steps=1)
