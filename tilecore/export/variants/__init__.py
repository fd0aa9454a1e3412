"""Which graph, strategies and facts serve a call, and the guards under which they do."""
