"""The audit file, the population, the run folder, and the stages as plain functions."""
