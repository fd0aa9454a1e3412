"""A partial evaluator for kernels.

It runs a kernel's Python with a record whose fields have no values. Facts, objects, closures and
generators stay Python and vanish. What depends on the record, the block or a pass reaches the IR.
"""
