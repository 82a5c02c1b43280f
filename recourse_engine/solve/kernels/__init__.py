"""The compiled branch and bound. docs/method.md explains it; `tree.py` is the place to start.

It chooses one option for each lever, at least cost, so that

    low <= constant + sum of the options' gains + sum of the pairs' scores <= high

and at most `max_changes` levers move. A node is a list of live options for each lever, cheapest
first. The budget is the cost that a plan must stay under to beat the best one found.
"""
