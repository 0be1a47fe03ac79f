"""The Laplacian: objectives, pairs, the learner and exact answers. No I/O."""
