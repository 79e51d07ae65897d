import k2
import pytest
import torch

from k2mdd.runtime import split_on_overflow


def test_a_batch_that_overflows_the_device_is_split_and_retried():
    def work(items):
        if sum(items) > 5:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2 GiB")
        return sum(items)

    assert split_on_overflow(work, [1, 2, 3, 4]) == [([1, 2], 3), ([3], 3), ([4], 4)]
    with pytest.raises(RuntimeError, match="out of memory"):
        split_on_overflow(work, [1, 9])


def test_a_problem_that_is_too_large_for_k2_is_split_too():
    def work(items):
        size = 50_000 if len(items) > 1 else 1  # its square passes 32 bits
        dense = k2.DenseFsaVec(torch.zeros(1, size, 2), torch.tensor([[0, 0, size]]).int())
        return k2.intersect_dense(k2.linear_fsa([[1] * size]), dense, 1.0).num_arcs

    assert split_on_overflow(work, "ab") == [("a", 2), ("b", 2)]
