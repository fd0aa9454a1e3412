"""Keeping what `tune` finds, and fitting the cost model to measured times."""
