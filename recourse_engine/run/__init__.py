"""One run, in order: prepare, solve each partition, summarise, publish."""
