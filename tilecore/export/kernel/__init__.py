"""Kernels as Ascend C."""
