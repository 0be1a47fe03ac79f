#!/usr/bin/env bash
# Check a GPU: run the tests that need one, then time the plain and the fast CUDA path.
set -uo pipefail
cd "$(dirname "$0")/.."
python - <<'PYTHON' || exit
import sys
from laprl.build.devices import find_gpus

gpus, problems = find_gpus()
sys.exit(0 if gpus else "; ".join(problems) or "there is no CUDA device")
PYTHON

# The limits add up to less than eight minutes.
status=0
timeout 130 python -m pytest -m gpu tests/test_gpu.py || status=1
timeout 340 python benchmarks/bench.py --suites atari --methods PQN:S F:SA-UNI --repeats 1 \
    --rollouts 30 --against precision=bfloat16 cuda_graphs=true overlap=true || status=1
exit $status
