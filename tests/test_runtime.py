import pytest

from k2mdd.runtime import split_on_overflow


def test_a_batch_that_overflows_the_device_is_split_and_retried():
    def work(items):
        if sum(items) > 5:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2 GiB")
        return sum(items)

    assert split_on_overflow(work, [1, 2, 3, 4]) == [([1, 2], 3), ([3], 3), ([4], 4)]
    with pytest.raises(RuntimeError, match="out of memory"):
        split_on_overflow(work, [1, 9])
