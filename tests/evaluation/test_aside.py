import multiprocessing
import os
from contextlib import closing
from itertools import count, islice

import pytest

from agora_ray.errors import AgoraError
from agora_ray.evaluation.aside import ahead


def numbered(total, fault=None):
    yield from ((number, os.getpid()) for number in range(total))
    if fault:
        raise AgoraError(fault)


def test_items_come_in_order_from_one_other_process():
    numbers, (maker, *makers) = zip(*ahead(numbered, 3), strict=True)
    assert numbers == (0, 1, 2)
    assert set(makers) == {maker} != {os.getpid()}


def test_a_fault_arrives_after_the_items_before_it():
    items = ahead(numbered, 1, "no more")
    assert next(items)[0] == 0
    with pytest.raises(AgoraError, match="no more"):
        next(items)


def test_the_process_ends_when_its_items_are_no_longer_wanted():
    before = set(multiprocessing.active_children())
    with closing(ahead(count)) as items:
        assert list(islice(items, 2)) == [0, 1]
        assert set(multiprocessing.active_children()) > before
    assert set(multiprocessing.active_children()) == before
