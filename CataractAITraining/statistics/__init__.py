"""Statistics that the studies share: AUCs, agreement between scores, and Platt scaling."""
