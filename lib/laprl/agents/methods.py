"""The ten methods of Vijayan et al.'s Table 1."""

from typing import Literal, NamedTuple

Policy = Literal["behaviour", "uniform"]


class Method(NamedTuple):
    state_action: bool
    """Whether the branches embed (s, a), through FiLM, rather than s."""
    td_branches: int
    laplacian: Policy | None
    """The policy whose Laplacian a further branch learns, if there is one."""

    @property
    def fusion(self) -> bool:
        return self.td_branches > 0 and self.laplacian is not None


METHODS = {
    "L:S-BP": Method(False, 0, "behaviour"),
    "PQN:S": Method(False, 1, None),
    "PQN:S-2x": Method(False, 2, None),
    "F:S-BP": Method(False, 1, "behaviour"),
    "L:SA-BP": Method(True, 0, "behaviour"),
    "L:SA-UNI": Method(True, 0, "uniform"),
    "PQN:SA": Method(True, 1, None),
    "PQN:SA-2x": Method(True, 2, None),
    "F:SA-BP": Method(True, 1, "behaviour"),
    "F:SA-UNI": Method(True, 1, "uniform"),
}
