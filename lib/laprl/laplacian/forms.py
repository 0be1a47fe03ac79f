"""Compute the exact eigenvectors that a learner aims for, given an MDP and a policy."""

import numpy as np
from scipy import sparse

from laprl.laplacian.graph import Form
from laprl.laplacian.spectrum import (
    Floats,
    Spectrum,
    dirichlet_matrix,
    form_spectrum,
    stationary_distribution,
)


def policy_matrix(policy: Floats) -> sparse.csr_array:
    """Write a policy as the matrix from states to state-actions, Π[s, (s, a)] = π(a|s)."""
    states, actions = policy.shape
    starts = np.arange(states + 1) * actions
    return sparse.csr_array((policy.ravel(), np.arange(policy.size), starts))


def state_chain(dynamics: sparse.csr_array, policy: Floats) -> sparse.csr_array:
    """Give the policy's chain over states, P(s, s′) = Σ_a π(a|s) T(s′|s, a)."""
    return policy_matrix(policy) @ dynamics


def state_action_chain(dynamics: sparse.csr_array, policy: Floats) -> sparse.csr_array:
    """Give the chain over the nodes s·|A| + a, P((s, a), (s′, a′)) = T(s′|s, a) π(a′|s′)."""
    return dynamics @ policy_matrix(policy)


def pair_spectrum(
    dynamics: sparse.csr_array,
    policy: Floats,
    dim: int,
    *,
    state_action: bool = False,
    uniform: bool = False,
    form: Form = "distance_to_mean",
    hops: int = 1,
    hop_discount: float = 1.0,
    restart: float = 0.0,
    on_ends: bool = False,
) -> Spectrum:
    """Compute the eigenvectors of the graph that `temporal_pairs` estimates with these arguments.

    States follow the behaviour policy's stationary distribution, in which episodes restart
    uniformly at the rate `restart`. Pairs never span a restart, so the hops have none. With
    `on_ends` the inner product is over both ends of the pairs, as a whitened objective's is.
    """
    rho = stationary_distribution(state_chain(dynamics, policy), restart)
    actions = policy.shape[1]
    followed = np.full_like(policy, 1 / actions) if uniform else policy
    chain = (state_action_chain if state_action else state_chain)(dynamics, followed)
    measure = (rho[:, None] * followed).ravel() if state_action else rho

    weights = hop_discount ** np.arange(1.0, hops + 1)
    reached, flow = np.diag(measure), np.zeros(chain.shape)
    for weight in weights / weights.sum():
        reached = reached @ chain
        flow += weight * reached
    dirichlet = dirichlet_matrix(flow)
    if state_action and uniform and form == "distance_to_mean":
        # Eq. 8 lacks half the variance over actions at the state where a pair arrives.
        centring = np.kron(np.eye(len(rho)), np.eye(actions) - 1 / actions)
        dirichlet -= flow.sum(0)[:, None] * centring / 2
    return form_spectrum(dirichlet, (measure + flow.sum(0)) / 2 if on_ends else measure, dim)
