"""A user's objective and encoder."""

import torch

import laprl


class Whitened(laprl.Objective):
    """Maximise tr((G + εI)⁻¹(G − D/2)), the sum of 1 − λ/2 over the Ritz values."""

    def __init__(self, dim, ridge=1e-6):
        super().__init__(dim)
        self.ridge = ridge

    def loss(self, batch):
        epsilon = self.ridge * batch.gram.trace() / self.dim
        steady = batch.gram + epsilon * self.identity
        captured = torch.linalg.solve(steady, batch.gram - batch.dirichlet / 2).trace()
        self.log(captured=captured / self.dim)
        return -captured


class Squashing(torch.nn.Module):
    def __init__(self, shape, width):
        super().__init__()
        self.linear = torch.nn.Linear(shape[0], width)

    def forward(self, observations):
        return (3 * self.linear(observations)).tanh()


class Empty(laprl.Objective):
    pass


class Boastful(Whitened):
    def loss(self, batch):
        self.log(reward=123.0, drift=7.0)
        return super().loss(batch)
