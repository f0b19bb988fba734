"""Cinderkeep, the source game of the shipped bundle: an isometric action RPG whose art is drawn by code."""
