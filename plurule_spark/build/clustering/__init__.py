"""Clusters of subreddits and of rules: the grid search and the names."""
