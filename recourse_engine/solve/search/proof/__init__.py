"""All that a proof rests on. The package above states the invariants that each step keeps."""
