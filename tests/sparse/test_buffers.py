import numpy as np
import torch

from voxcube.kernels import buffers


def test_memory_is_reused_only_once_no_view_is_left():
    buffers.release_idle()
    array = buffers.empty((1000, 100), np.float32)
    address, view = array.ctypes.data, torch.from_numpy(array[10:].T)[3]
    del array
    other = buffers.empty((1000, 100), np.float32)
    assert other.ctypes.data != address
    del view
    assert buffers.empty((990, 100), np.float32).ctypes.data == address


def test_two_sizes_that_take_turns_are_both_kept():
    buffers.release_idle()
    for value, rows in enumerate((1000, 5000)):
        buffers.empty((rows, 100), np.float32)[:] = value + 1
    assert [buffers.empty((rows, 100), np.float32).min() for rows in (1000, 5000)] == [1, 2]
