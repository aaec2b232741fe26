"""Internal. The node's side of gossip: peers, discovery and feeds."""
