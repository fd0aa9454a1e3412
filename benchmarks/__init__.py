"""Speed, memory and accuracy figures. Each `bench_*.py` has a `figures()`."""
