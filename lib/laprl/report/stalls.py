"""Keep a stalled game from scoring above random play.

An agent that never serves in Tennis has 0 points when the game is cut at the cap. Random play
scores −23.8 and the human tester −8.3, so doing nothing would count as superhuman.
"""

import numpy as np
import pandas as pd


def stall_penalties(runs: pd.DataFrame, random: pd.Series) -> pd.DataFrame:
    """Return the runs that gain from stalls, with the `penalty` to subtract from each mean score.

    A run's stalled games count, on average, as at most the `random` score of their environment.
    A row that does not count its stalls had them if every game was capped and the score is 0.
    """
    counts = runs.reindex(columns=["score", "episodes", "capped", "stalled", "stalled_points"])
    score, episodes, capped, stalled, points = counts.to_numpy(float).T
    stalled = np.where(np.isnan(stalled), episodes * (capped == episodes) * (score == 0), stalled)
    floor = runs["game"].map(random).to_numpy(float)
    penalty = (np.nan_to_num(points) - stalled * floor) / episodes
    return runs.assign(stalled=stalled, penalty=penalty)[penalty > 0]
