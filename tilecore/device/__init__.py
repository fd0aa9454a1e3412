"""The simulated device: the readings of the `Core` that kernels are written against."""
