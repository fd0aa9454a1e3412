"""The simulated device: the `Core` that kernels are written against, and its readings."""
