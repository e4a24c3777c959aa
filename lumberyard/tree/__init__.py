"""The iSAX tree: how entries are split into nodes, and how leaves are laid out."""
