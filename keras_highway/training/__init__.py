"""Recipes, the training loop, checkpoints, Z-Lin pre-training and distribution."""
