"""The compiled branch and bound. docs/method.md says why each bound is valid.

It chooses one option for each lever, at least cost, so that

    low <= constant + sum of the options' gains + sum of the pairs' and trees' scores <= high

and at most `max_changes` levers move. A node is a list of live options for each lever, and holds
every combination of them. The cutoff is the cost that a plan must stay under to be worth finding.

A proof rests on `accept/` and `proof/`. `hints/` proposes plans and splits, and a fault there can
cost time but not truth. `examine` calls both, and neither imports the other.

Invariants

1. The best plan has passed `acceptance.offer`. Nothing else records a plan or lowers the cutoff.
2. If some plan costs less than the cutoff, then an open node holds one that costs no more than it.
   So when no node is open, no plan costs less than the cutoff.
3. A lever's options are in order of cost, and staying put, while it is live, comes first.
4. No plan in a node that is under the cutoff costs less than the node's `lower_bound`.

Order of steps

    options.build_root          lists the person's options as the first node
    depth_first._explore        takes the deepest open node, until none is left, and calls
      examine.examine           which repeats these steps while they pay:
        node.drop_unaffordable    drops what breaks the cutoff or the cap          (may close)
        further_plans             checks that a plan unlike the earlier ones is left (may close)
        node.fold_settled_levers  turns pairs with a settled lever into gains
        acceptance.offer          tries the node's cheapest options                (may close)
        bounding.bound_node       which takes these three:
          messages.pass_messages    gives each option a bound on its gain
          relaxation.find_price     bounds the score within the cutoff             (may close)
          hints.swaps               looks for a plan, to lower the cutoff
        hints.branching           proposes a split
        relaxation.drop_trailing  drops the options with which the bound would miss
      depth_first._split        parts one lever's options in two, which loses none

Trees take the place of pairs, in steps of their own within `bound_node`.

    planting.plant_trees        lists the leaves that the options can reach
    sweep.sweep_trees           drops leaves, turns trees with one lever into gains, and adds
                                the others to the options' gain bounds             (may close)

With formulas, slopes, overshoot or other models (`goal.needs_full_decision`), these steps run too:

    followers.follow_links      first: splits the drivers' blocks, runs the formulas on their
                                ranges, and drops what those rule out              (may close)
    holding.holds               is the test inside `offer`
    witnesses                   chooses the model and the overshoot that the node is bounded on
    members                     turns an average's window into that of one member
    tolls                       makes a sum of drivers pay for its cell
    followers.credit_drivers    moves the followers' gain bounds to the drivers that pay for them
    slopes.credit_slopes        does the same for the terms that are straight lines

An example

A person is 5 short of approval. Income may stay, or take A1 (cost 1, gain 2) or A2 (4, 5). Debt may
stay, or take B1 (2, 2) or B2 (3, 4). A pair term adds 1 for A1 with B1.

1. The swaps find A2 alone, so the cutoff is 4. A2 can't be in a cheaper plan, and goes.
2. Messages of 0.5 for A1 and B1 cover the pair. The gain bounds are 2.5 for both, and 4 for B2.
3. At a price of 1, income's best is A1 (2.5 - 1) and debt's is B2 (4 - 3). So no plan within the
   cutoff gains more than 1.5 + 1 + 1 * 4 = 6.5. The node stays open, with a slack of 1.5.
4. Income is split. If it stays, the best gain is 4, so that half closes.
5. With A1, the pair folds into debt's gains. A1 with B1 gains 5, and the cutoff falls to 3.
6. Now B1 and B2 are too dear beside A1, which alone gains 2. No node is open, so 3 is optimal.

`NUMBA_DISABLE_JIT=1` runs all of it as plain Python, for a debugger.
"""
