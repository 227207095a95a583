"""Strides, asymmetry and lameness classification."""
