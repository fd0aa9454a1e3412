"""Hunting for a call that a strategy gets wrong."""

from tilecore.sweep.hunt import BUDGET, Finding, Sweep, sweep

__all__ = ["BUDGET", "Finding", "Sweep", "sweep"]
