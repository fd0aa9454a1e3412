"""The engine: it finds plugins, picks a strategy, and runs, checks and audits the result."""
