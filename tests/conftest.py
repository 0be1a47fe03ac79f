import os
import sys
from pathlib import Path

import pytest
import torch

torch.set_num_threads(1)
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

SLOWEST = ("test_survival.py", "test_pipeline.py", "test_training.py")


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that the workers finish together."""
    items.sort(key=lambda item: item.path.name not in SLOWEST)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
