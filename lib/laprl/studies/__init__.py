"""Many runs: params.yaml, the plan, each run's identity, the tidy tables, and `init`."""
