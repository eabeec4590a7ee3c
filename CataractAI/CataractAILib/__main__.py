"""Runs the `cataractai` command line."""

from CataractAILib.cli.main import main

if __name__ == "__main__":
    main()
