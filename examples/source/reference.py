"""What the hand-written operator in scale_add/ should compute."""

import tilecore as tc


@tc.operator
def scale_add(x, b, *, alpha=2.0):
    return alpha * x + b
