"""Runs `cataractai-train` as `python -m CataractAITraining`, which `torchrun` needs."""

from CataractAITraining.cli.main import main

if __name__ == "__main__":
    main()
