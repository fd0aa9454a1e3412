"""An operator's whole folder: definition, shape rules, tiling function, kernels and test."""
