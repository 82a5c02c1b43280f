"""The cheapest plans of a batch of people, by either solver."""
