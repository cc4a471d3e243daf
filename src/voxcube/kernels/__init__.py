"""Numba kernels on NumPy arrays. Nothing here imports PyTorch, so geometry can use them without it."""
