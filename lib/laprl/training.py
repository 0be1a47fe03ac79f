"""Everything that the training notebooks import, beside the public names of `laprl`.

Copy a notebook and import from here: these names stay, wherever the library keeps them. Each is
loaded when it is first asked for, so a run depends only on the files that it really uses.
"""

from importlib import import_module

HOMES = {
    "settings.errors": "UserError",
    "settings.kinds": "ShapleySettings",
    "settings.resolve": "resolve_features resolve_grid resolve_pqn",
    "envs.grid": "MOVES",
    "envs.vector": "seed_globals",
    "laplacian.pairs": "NoPairsError",
    "laplacian.score": "eigenvalue_error subspace_score",
    "agents.evaluation": "Greedy evaluate play",
    "agents.graphs": "Replayed",
    "agents.grid_agents": "policy_drift",
    "agents.grid_scores": "RESOLVED buffer_eigenvectors expected_cosines repeated true_spectrum",
    "agents.optimizer": "FusedRAdam",
    "agents.qlambda": "epsilon_greedy lambda_returns",
    "agents.replay": "Steps",
    "agents.shapley": "BRANCHES shapley_values",
    "build.branch": "following kept_features measure_fresh measure_held_out prepare_branch "
    "rollout_pairs watch_branch",
    "build.grid": "count_updates every_state make_agent make_buffer make_grid_learner "
    "make_grid_network",
    "build.parts": "make_objective make_world",
    "build.pqn": "make_device make_envs make_learner make_network make_rollout watch_world",
    "build.readout": "is_worth_saving pqn_read_out",
    "runs.finished": "train_example",
    "runs.job": "read_job",
    "runs.run": "Run require_finite",
    "runs.starting": "start_from steps_before",
}
__all__ = [name for names in HOMES.values() for name in names.split()]


def __getattr__(name: str) -> object:
    for home, names in HOMES.items():
        if name in names.split():
            return getattr(import_module(f"laprl.{home}"), name)
    raise AttributeError(f"module 'laprl.training' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
