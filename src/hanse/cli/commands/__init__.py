"""The commands: a file for each, or for each family. `hanse.cli.main` lists them."""
