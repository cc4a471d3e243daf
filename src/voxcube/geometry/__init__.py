"""Meshes and voxels as NumPy arrays, Z up. Only `Voxels.grid` needs PyTorch."""
