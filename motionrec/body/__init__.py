"""The skinned body model and the built-in horse."""
