"""The simulated kernel of a node, and the commands that act on it. Installed as /usr/lib/lab/guest."""
