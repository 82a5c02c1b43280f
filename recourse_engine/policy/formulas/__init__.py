"""SQL formulas: from their text to a list of instructions, and from those to values."""
