"""Running a trained model: the one predictor, and `evaluate` and `predict` on it."""
