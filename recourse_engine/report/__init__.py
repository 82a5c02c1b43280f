"""Findings to sentences, charts and documents. Nothing here estimates or tests."""
