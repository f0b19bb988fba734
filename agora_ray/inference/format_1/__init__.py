"""Draws the pictures of format 1 bundles. Released weights were fitted to this arithmetic, so it must not change."""
