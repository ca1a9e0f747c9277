"""Tally at the gateway. `covey.node.policies.tally` gives the rule and its words.

The gateway holds every node's newest row, and knows from training what each node's *usual* row is in each
class. A *view* says how well some rows fit each class, and the *mismatch* is how far all rows are from the
verdict's usual ones. A node whose view has lately had little *agreement* with the others' raises *suspicion*,
which lowers the confidence. No node is left out for it, since a node that alone is right disagrees too.

    observer     what to tell the nodes, and the verdict
    sum          the rows that count, added up
    cloud        when to ask it, and its row
    usual        views and the mismatch
    agreement    how well each node's view has followed the others'
    suspicion    how likely each node is to be wrong
    confidence   how likely the verdict is to be right
    learnt       whether training's tables fit this network
"""
