"""What `explain` writes: a tiling's design document, its pictures, and its Chrome trace."""
