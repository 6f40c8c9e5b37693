"""Selection of a clusterer's hyperparameters without labels. Requires scikit-learn."""
