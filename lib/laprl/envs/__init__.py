"""Atari, grid worlds and Gymnasium behind one vector interface."""
