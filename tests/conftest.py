import os
import sys
from pathlib import Path

import matplotlib
import pytest
import torch

from laprl.launch import forks

torch.set_num_threads(1)
matplotlib.use("agg")
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

SLOWEST = ("test_survival.py", "test_pipeline.py", "test_released.py", "test_tables.py")


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that the workers finish together."""
    items.sort(key=lambda item: item.path.name not in SLOWEST)


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """An empty working folder, whose modules are forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if module else "").startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture(scope="session", autouse=True)
def _warm_kernels():
    """For the commands that run in this process."""
    forks.warm_up(training=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
