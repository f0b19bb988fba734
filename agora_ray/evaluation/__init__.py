"""Scores a bundle against its source game or captures. docs/figures.md defines each score."""
