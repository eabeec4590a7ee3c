"""The reproduction of the experiments of Faure et al."""
