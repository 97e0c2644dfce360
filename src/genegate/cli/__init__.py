"""The command line: flags in, progress and results out."""
