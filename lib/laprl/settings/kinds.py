"""Every setting of a run. The defaults are the papers'; presets.py layers others over them."""

from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from laprl.agents.methods import METHODS
from laprl.envs.names import Distractors, Layout, family
from laprl.settings import plugins
from laprl.settings.errors import UserError, unknown
from laprl.settings.schema import Amount, Count, Fraction, Positive, Schema, Seed, Whole

MAX_ENVS = 4096
MAX_WIDTH = 8192
Envs = Annotated[Count, Field(le=MAX_ENVS)]
Width = Annotated[Count, Field(le=MAX_WIDTH)]
Widths = Annotated[list[Width], Field(min_length=1, max_length=16)]
Dim = Annotated[Width, Field(ge=2)]
Waves = Annotated[Whole, Field(le=MAX_WIDTH)]
BatchSize = Annotated[Count, Field(le=1_000_000)]
ObjectiveName = Annotated[str, AfterValidator(partial(plugins.spelling, "objective"))]
EncoderName = Annotated[str, AfterValidator(partial(plugins.spelling, "encoder"))]
Options = dict[str, JsonValue]
"""Keyword arguments of an objective or an encoder."""


class Extra(dict[str, JsonValue]):
    """The settings of a user's own notebook. A key that was not given is refused in one line."""

    def __missing__(self, key: str) -> JsonValue:
        raise UserError(f"the notebook reads cfg.extra[{key!r}], and extra.{key} is not set")


class RunSettings(Schema):
    """What every kind of run can be told."""

    EXECUTION: ClassVar = {
        "threads",
        "checkpoint_seconds",
        "device",
        "compile",
        "cuda_graphs",
        "tensorboard",
        "preset",
    }
    """These say how a run is executed. They are no part of its identity."""

    threads: Annotated[Count, Field(le=1024)] | None = None
    """None takes the run's share of the cores."""
    checkpoint_seconds: Amount = 120
    tensorboard: bool = False
    """Write the metrics for TensorBoard too, in the run's folder."""
    notebook: str | None = None
    """The path of a notebook of your own, to run in place of the usual one."""
    extra: Annotated[Options, AfterValidator(Extra)] = Extra()
    """Settings that only such a notebook reads."""

    @property
    def kind(self) -> str:
        """The kind of run is "pqn", "features", "grid" or "shapley"."""
        raise NotImplementedError

    def plug_ins(self) -> dict[str, str]:
        """Name the user's own environment, encoder and objective, where the run uses them."""
        return {}

    def modules(self) -> set[str]:
        """Name the modules that those come from."""
        return {name.partition(":")[0] for name in self.plug_ins().values()}

    def identity(self) -> dict[str, Any]:
        """Return the settings that decide the result."""
        values = self.model_dump(mode="json", exclude=self.EXECUTION)
        start = values.get("init", {})
        # The weights count, and not where they are. If they are missing, their place stands for
        # them, so that the run is not taken for one that starts from scratch.
        place = start.pop("run", None)
        if place is not None and start["weights"] is None:
            start["weights"] = place
        return values


class Start(Schema):
    """The finished run whose weights this one starts from."""

    run: str | None = None
    part: Literal["all", "laplacian", "td"] = "all"
    weights: str | None = None
    """Their digest. It is filled in from the run."""


class Loss(Schema):
    objective: ObjectiveName = "allo"
    objective_options: Options = {}  # noqa: RUF012
    barrier: Positive | None = None
    """None takes the objective's own: 2 for ALLO, else 2.5."""
    dual_lr: Amount = 1e-4
    barrier_growth: Amount = 0.0
    control: Literal["none", "untrained", "whitened", "wide"] = "none"
    """Take no gradient step: leave the features as they are, whiten them, or read them out wide."""
    wide_start: bool = False
    """Begin with the output layer at the wide read-out."""

    @property
    def spans(self) -> bool:
        """Whether the objective is a built-in one that fixes only the span of the features."""
        return self.objective in ("rayleigh", "band")

    @model_validator(mode="after")
    def _barrier_above_eigenvalues(self) -> Self:
        if self.objective == "agdo" and self.barrier is not None and self.barrier <= 2:
            raise UserError(
                f"barrier {self.barrier:g} would send features to zero: AGDO needs one above 2, "
                "such as 2.5"
            )
        return self


class World(Schema):
    """A grid world's rules."""

    layout: str | None = None
    """The map's text. It is filled in from the map's name or file."""
    goal: bool | tuple[Whole, Whole] | None = True
    """True draws a cell from the seed; false or null has none."""
    slip: Fraction = 0.3
    episode_steps: Annotated[Count, Field(ge=2)] = 1000
    pictures: bool = False
    """Pictures in place of coordinates."""
    distractors: Distractors = "fast"
    """How often the clutter and the noise of the pictures change, if they have any."""


class Laplacian(Loss):
    dim: Dim = 512
    dual_lr: Amount = 0.01
    lr: Positive = 2.5e-4
    max_grad_norm: Positive = 10
    hops: Count = 31
    hop_discount: Annotated[Fraction, Field(gt=0)] = 0.99
    sources: Literal["first", "all"] = "first"
    anchors: Literal["first", "all"] = "first"
    form: Literal["distance_to_mean", "mean_distance"] = "distance_to_mean"
    last_ratio: bool = False
    clip: Positive | None = None
    self_normalise: bool = False
    minibatches: Count = 1
    """Updates a rollout, each on its own share of the environments."""
    stride: Count = 1
    """A rollout's one update goes back through the frames of one environment in so many.

    If this does not divide `num_envs`, their greatest common divisor takes its place.
    """
    moment_decay: Annotated[Fraction, Field(lt=1)] = 0.9
    """Of the running moments behind the diagnostics and the read-out. Q never sees them."""
    pretrain_steps: Whole = 0
    """Uniformly random steps, before and beside the budget, that train this branch alone."""
    pretrain_decay: bool = False
    """The step size falls linearly to zero over those steps."""
    freeze: bool = False
    settle: Annotated[Fraction, Field(gt=0)] | None = None
    """The step size falls to zero over this share of the run, and the branch is then frozen."""
    wide_steps: Count = 15_360
    """Uniformly random steps, before and beside the budget, for a wide read-out."""
    whiten: bool | None = None
    """Keep the features that Q reads orthonormal. None does so for Rayleigh and its control."""


class Network(Schema):
    encoder: EncoderName = "auto"
    encoder_options: Options = {}  # noqa: RUF012
    width: Width = 512
    layers: Annotated[Count, Field(le=16)] = 2
    """Dense layers for vector observations."""
    fourier: Waves = 0
    """Random frequencies of a grid's coordinates."""
    padded: bool = True
    """The convolution of a small picture keeps its size."""
    normalise: bool = True
    centre: Literal["none", "laplacian", "all"] = "laplacian"
    """The branches whose image encoder keeps its dense layer's input centred."""
    centre_rate: Fraction = 0.3
    """How far a centre follows the frames, each rollout. It falls as the step size does."""


class Emulator(Schema):
    max_frames: Annotated[Count, Field(ge=100, lt=2**31)] = 108_000
    noop_max: Annotated[Whole, Field(le=1000)] = 30
    sticky: Fraction = 0.0
    life_loss: bool = True
    fire: bool = True
    """The step after a lost life presses FIRE."""
    noise: Fraction = 0.0
    """The standard deviation of new noise on every pixel, as a share of the range of grey."""


class MinAtar(Schema):
    sticky: Fraction = 0.1


class Observation(Schema):
    """How a Gymnasium environment's observations are read. A run records what was decided."""

    layout: Layout = "auto"
    loose_bounds: list[Positive] | None = None
    """Bounds that only mean "large", and give no scale. None finds them by random play."""


class Evaluation(Schema):
    episodes: Count = 100
    envs: Envs = 20
    epsilon: Fraction = 0.0
    max_steps: Annotated[Count, Field(ge=25)] = 27_000
    fresh_rollouts: Annotated[Whole, Field(le=64)] = 2
    """Rollouts after training, on which the Laplacian branch is measured."""
    held_out_steps: Annotated[Whole, Field(le=10**6)] = 0
    """Steps of new random Atari games, for its roughness there and for probes of the RAM."""


class PQNSettings(RunSettings):
    env: str = "pong"
    method: str = "F:SA-UNI"
    seed: Seed = 0
    preset: str = "paper"
    steps: Count = 50_000_000
    """Rounded down to whole rollouts."""
    num_envs: Envs = 128
    rollout_steps: Annotated[Count, Field(ge=2)] = 32
    epochs: Count = 2
    minibatches: Count = 32
    lr: Positive = 2.5e-4
    lr_decay: bool = False
    """Both step sizes, Q's and the Laplacian's, fall linearly to zero."""
    max_grad_norm: Positive = 10
    gamma: Fraction = 0.99
    q_lambda: Fraction = 0.65
    epsilon_start: Fraction = 1.0
    epsilon_final: Fraction = 0.001
    epsilon_fraction: Annotated[Fraction, Field(gt=0)] = 0.1
    clip_rewards: bool = True
    reward_scale: Positive = 1.0
    network: Network = Network()
    laplacian: Laplacian = Laplacian()
    atari: Emulator = Emulator()
    minatar: MinAtar = MinAtar()
    observation: Observation = Observation()
    world: World = World()
    evaluation: Evaluation = Evaluation()
    init: Start = Start()
    log_points: Count = 200
    device: str = "auto"
    precision: Literal["float32", "tf32", "bfloat16"] = "float32"
    compile: bool = False
    cuda_graphs: bool = False
    """On a GPU, record acting and the TD gradient once. Python in them then no longer runs."""
    overlap: bool = False
    """Emulate one half of the environments while choosing actions for the other."""
    reward_free: bool = False
    """Train the Laplacian branch alone, on `steps` random steps. `laprl train features` sets it."""

    @property
    def rollout_size(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def kind(self) -> str:
        return "features" if self.reward_free else "pqn"

    def plug_ins(self) -> dict[str, str]:
        names = {"encoder": self.network.encoder}
        names |= {"environment": self.env} if family(self.env) == "gym" else {}
        names |= {"objective": self.laplacian.objective} if METHODS[self.method].laplacian else {}
        return {role: name for role, name in names.items() if ":" in name}

    @model_validator(mode="after")
    def _possible(self) -> Self:
        size, laplacian = self.rollout_size, self.laplacian
        if self.method not in METHODS:
            raise UserError(unknown("method", self.method, METHODS))
        if not self.reward_free:
            _check_divides("minibatches", self.minibatches, size, "steps of a rollout")
        elif METHODS[self.method].td_branches:
            raise UserError(f"{self.method} needs rewards; use an L: method, such as L:S-BP")
        if self.steps < size:
            raise UserError(f"steps {self.steps} is less than one rollout; the least is {size}")
        if self.overlap:
            _check_divides("overlap: the number of parts,", 2, self.num_envs, "environments")
        policy = METHODS[self.method].laplacian
        if policy is None:
            return self
        frames, envs = size // laplacian.minibatches, self.num_envs // laplacian.minibatches
        later = range(self.rollout_steps - laplacian.hops, self.rollout_steps)
        pairs = envs * (sum(later) if laplacian.sources == "all" else laplacian.hops)
        _check_batch(
            laplacian, laplacian.dim, min(frames, pairs), "raise num_envs or rollout_steps"
        )
        if (laplacian.control, laplacian.whiten) in [("untrained", True), ("whitened", False)]:
            raise UserError(f"laplacian.whiten contradicts the control {laplacian.control}")
        least = 4 * self.network.width
        if (laplacian.wide_start or laplacian.control == "wide") and laplacian.wide_steps < least:
            raise UserError(f"laplacian.wide_steps must be at least 4 × network.width, or {least}")
        if 0 < self.evaluation.held_out_steps < (least := max(1000, 8 * laplacian.dim)):
            raise UserError(f"evaluation.held_out_steps is too few; use 0, or at least {least}")
        _check_divides(
            "laplacian.minibatches", laplacian.minibatches, self.num_envs, "environments"
        )
        if laplacian.hops >= self.rollout_steps:
            raise UserError(
                f"laplacian.hops {laplacian.hops} does not fit in rollout_steps "
                f"{self.rollout_steps}; the most is {self.rollout_steps - 1}"
            )
        if laplacian.objective == "band" and laplacian.hops == 1:
            raise UserError("the objective band compares hops; set laplacian.hops to 3, or more")
        if laplacian.anchors == "first" and self.num_envs < 2 * laplacian.minibatches:
            raise UserError("laplacian.anchors 'first' needs two environments an update; use 'all'")
        if 0 < laplacian.pretrain_steps < size:
            raise UserError(f"laplacian.pretrain_steps is less than one rollout; use 0 or {size}")
        if policy == "uniform" and min(self.epsilon_start, self.epsilon_final) == 0:
            raise UserError(f"{self.method} needs every epsilon above 0, such as 0.001")
        return self


class ShapleySettings(RunSettings):
    parent: str | None = None
    """The `id` of the Fusion run. The launcher fills it in once that run has finished."""
    episodes: Count

    @property
    def kind(self) -> str:
        return "shapley"


class Encoder(Schema):
    name: EncoderName = "mlp"
    options: Options = {}  # noqa: RUF012
    hidden: Widths = [256, 256, 256]  # noqa: RUF012
    fourier: Waves = 0
    fourier_scale: Positive = 0.5
    lr: Positive = 1e-3
    lr_decay: bool = False
    """Fall linearly to a hundredth over the second half of the updates."""
    batch_size: BatchSize = 256


class Remedies(Schema):
    ritz: bool = False
    policy_corrected: bool = False
    whole_buffer: bool = False


class PolicyGradient(Schema):
    hidden: Widths = [64, 64]  # noqa: RUF012
    lr: Positive = 3e-4
    gamma: Fraction = 0.99
    epochs: Count = 10
    entropy: Amount = 0.01
    max_grad_norm: Positive = 0.5
    clip: tuple[Positive, Positive] = (0.2, 0.01)


class DeepQ(Schema):
    hidden: Widths = [64, 64]  # noqa: RUF012
    lr: Positive = 3e-4
    gamma: Fraction = 0.99
    buffer: Annotated[Count, Field(le=10**8)] = 50_000
    batch_size: BatchSize = 256
    final_epsilon: Fraction = 0.1
    target_every: Count = 500
    max_grad_norm: Positive = 0.5


class GridSettings(RunSettings, Loss, World):
    threads: Annotated[Count, Field(le=1024)] | None = 1
    map: str = "GridRoom-4"
    agent: Literal["uniform", "ppo", "vpg", "dqn"] = "ppo"
    objective: ObjectiveName = "agdo"
    barrier: Positive | None = 2.5
    dual_lr: Amount = 5e-5
    seed: Seed = 0
    preset: str = "paper"
    dim: Dim = 11
    steps: Count = 200_000
    """Rounded down to whole blocks."""
    block: Annotated[Count, Field(ge=2, le=10**6)] = 500
    """Steps between rounds of encoder updates, and PPO's rollout."""
    learning_starts: Whole = 10_000
    updates_per_step: Positive = 5
    min_updates: Count = 1
    """Spread at least this many updates evenly over the run."""
    buffer_episodes: Count = 20
    hop_discount: Annotated[Fraction, Field(lt=1)] = 0.0
    """0 gives consecutive pairs; otherwise hops are geometric."""
    encoder: Encoder = Encoder()
    remedies: Remedies = Remedies()
    ppo: PolicyGradient = PolicyGradient()
    dqn: DeepQ = DeepQ()
    init: Start = Start()
    log_points: Count = 20

    @property
    def kind(self) -> str:
        return "grid"

    def plug_ins(self) -> dict[str, str]:
        names = {"encoder": self.encoder.name, "objective": self.objective}
        return {role: name for role, name in names.items() if ":" in name}

    @model_validator(mode="after")
    def _possible(self) -> Self:
        least = max(-(-self.learning_starts // self.block), 1) * self.block
        if self.steps < least:
            raise UserError(
                f"steps {self.steps} ends before learning starts; the least is {least}, "
                "unless learning_starts is lowered"
            )
        if not self.remedies.whole_buffer:
            _check_batch(self, self.dim, self.encoder.batch_size, "raise encoder.batch_size")
        on_coordinates = self.encoder.fourier or self.encoder.name in ("mlp", "dense")
        by_cell = self.remedies.policy_corrected or self.remedies.whole_buffer
        if self.pictures and (on_coordinates or by_cell):
            raise UserError(
                "pictures need an encoder of pictures, and rule out encoder.fourier and the "
                "remedies that count cells; start from the preset pixels"
            )
        if self.objective == "band":
            raise UserError("band is for PQN and features runs: it seeks no smoothest eigenvectors")
        if self.pictures and self.distractors == "slow":
            raise UserError(
                "a grid run pictures its states anew at each replay, so its distractors cannot be "
                "slow; use `laprl train features --env grid:MAP --set world.distractors=slow`"
            )
        if self.hop_discount and self.remedies.policy_corrected:
            raise UserError(
                "hop_discount needs episodes, which policy-corrected replay does not keep; "
                "set remedies.policy_corrected=false"
            )
        return self


def _check_batch(loss: Loss, dim: int, size: int, advice: str) -> None:
    if loss.spans and loss.control == "none" and size < 2 * dim:
        raise UserError(
            f"{loss.objective} with dim {dim} needs at least {2 * dim} pairs an update, among as "
            f"many observations, and has {size}; {advice}, or lower dim"
        )


def _check_divides(name: str, parts: int, total: int, what: str) -> None:
    if total % parts:
        small = [n for n in range(1, int(total**0.5) + 1) if total % n == 0]
        nearest = min(small + [total // n for n in small], key=lambda n: abs(n - parts))
        raise UserError(
            f"{name} {parts} does not divide the {total} {what}; the nearest that does is {nearest}"
        )
