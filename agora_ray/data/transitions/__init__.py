"""Turns trajectories into what the dynamics learn from. Labels are differences between one scene and the next."""
