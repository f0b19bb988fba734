"""Fits the five parts to captures."""
