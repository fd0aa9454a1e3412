"""Moved to `tilecore.report.text`."""

from tilecore.report.text import *  # noqa: F403
