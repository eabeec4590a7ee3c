"""OpenIGTLink: receiving from PLUS, replaying as PLUS, and publishing results."""
