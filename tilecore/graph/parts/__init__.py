"""Cutting a traced graph into parts, each of which is one launch."""
