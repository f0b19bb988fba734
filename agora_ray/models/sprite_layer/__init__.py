"""Draws a learned game from full-size RGBA sprites, which start clear and are fitted to its frames."""
