"""One file for each signal of the ranking. `tuning` holds all of their constants."""
