"""Fits the sprites of a game that is learned whole."""
