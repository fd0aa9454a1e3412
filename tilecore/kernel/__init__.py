"""What a strategy is made of: its contract, the core, the grid and the fused region."""
