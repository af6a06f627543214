"""When not to trust a prediction, and why it was made: novelty, coverage and reasons.

A function that takes `xp` computes with that module: NumPy, or `keras.ops` in an export.
"""
