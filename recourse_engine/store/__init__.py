"""The run folder: its manifest, tables, lock and receipts."""
