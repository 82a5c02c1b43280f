"""The command `review`: a page on which a caseworker works through people's cases."""
