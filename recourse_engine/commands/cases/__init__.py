"""People's cases, and the commands `explain`, `export` and `letters`."""
