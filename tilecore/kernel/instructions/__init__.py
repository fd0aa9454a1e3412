"""The table of instructions: how each step is done in Ascend C, and what that needs.

`sets` and `maps` are the data. `recipes` picks the row for a step's dtypes, and `budget` adds up
its scratch. The audit, the planners and the generator all read these, so they cannot disagree.
"""
