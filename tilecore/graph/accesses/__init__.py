"""Views as accesses: from a traced graph to the plain one that strategies see."""
