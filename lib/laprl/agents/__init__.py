"""Networks and single learning steps. The loops that order them are in the notebooks."""
