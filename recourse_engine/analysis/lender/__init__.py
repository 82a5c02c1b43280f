"""What the lender did, whether like cases were treated alike, and how good the model is."""
