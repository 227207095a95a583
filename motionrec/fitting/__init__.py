"""Fitting a body model to markers, keypoints and silhouettes."""
