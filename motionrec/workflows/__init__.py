"""The public functions: stage order, caching and output folders."""
