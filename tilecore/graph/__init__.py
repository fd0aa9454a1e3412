"""Operators as traced numpy functions, their references, and the buffer scheduler."""
