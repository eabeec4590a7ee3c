"""Video collections, their splits and labels, and the cached clips from which snippets are read."""
