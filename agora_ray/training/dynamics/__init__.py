"""Trains the dynamics of a game that has an adapter or files: fits its laws, and then the networks that choose them."""
