#!/usr/bin/env bash
# The GPU tests, then the plain and the fast CUDA path. It needs no DVC.
set -uo pipefail
cd "$(dirname "$0")/.."
python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'no CUDA device')" || exit

# The limits add up to less than eight minutes.
status=0
timeout 130 python -m pytest -m gpu tests/test_gpu.py || status=1
timeout 340 python benchmarks/bench.py --suites atari --methods PQN:S F:SA-UNI --repeats 1 \
    --rollouts 30 --against precision=bfloat16 cuda_graphs=true overlap=true || status=1
exit $status
