"""Folds, scores, thresholds, importance, tuning and novelty. Arrays only."""
