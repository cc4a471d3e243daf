"""Noise schedules, samplers and guidance, as functions of plain tensors."""
