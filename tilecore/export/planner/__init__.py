"""The translator from the planner subset of Python to C++."""
