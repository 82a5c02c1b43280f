"""An additive model as immutable tables, and the readers of its formats."""
