"""`train auto`, which chooses a model for pictures and trains it."""
