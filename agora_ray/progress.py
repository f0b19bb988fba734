"""The progress bar of commands and scripts. It goes to standard error, and appears only for work that takes a while."""

import sys

from tqdm import tqdm


def progress_bar(label: str, total: int, unit: str, shown: bool = True) -> tqdm:
    seconds = 0.1 if sys.stderr.isatty() else 15  # A log keeps every update.
    return tqdm(desc=label, total=total, unit=unit, delay=1, mininterval=seconds, disable=not shown)
