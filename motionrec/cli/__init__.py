"""Commands, and Hydra's entry point."""
