"""Watch the gallery's agent play Pong, beside its smoothest Laplacian features.

It needs no training. `python examples/watch_pong.py` draws the README's animation again, and
`python examples/watch_pong.py RUN FILE.gif` draws any other agent that has Laplacian features.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.animation import PillowWriter

import laprl

GALLERY = Path(__file__).parents[1] / "results" / "gallery"
FEATURES, STEPS, STEPS_A_SECOND = 4, 240, 15


def main(folder: Path = GALLERY / "pong", out: Path = GALLERY / "pong.gif") -> None:
    game = laprl.load_run(folder).play(seed=0, max_steps=STEPS)
    if game.features is None or not game.frames:
        sys.exit(f"{folder} has no Laplacian features, or its environment cannot draw itself")

    features = game.features[:, 1:]  # The smoothest of all is the constant.

    figure, axes = plt.subplot_mosaic(
        [["game", str(i)] for i in range(FEATURES)], figsize=(6.4, 2.8), width_ratios=[3, 4]
    )
    screen = axes["game"].imshow(game.frames[0], cmap="gray")
    axes["game"].set_title("What the agent sees", size=10)
    axes["game"].set_axis_off()
    axes["0"].set_title("Its smoothest features, over time", size=10)
    lines = []
    for i in range(FEATURES):
        lines += axes[str(i)].plot(features[:, i], color=f"C{i}", linewidth=1)
        axes[str(i)].set_axis_off()
    figure.tight_layout(pad=0.5)

    writer = PillowWriter(fps=STEPS_A_SECOND)
    with writer.saving(figure, out, dpi=100):
        for step, frame in enumerate(game.frames):
            screen.set_data(frame)
            for i, line in enumerate(lines):
                line.set_data(range(step + 1), features[: step + 1, i])
            writer.grab_frame()
    plt.close(figure)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
