"""Hydra configs, installed as `motionrec.conf`."""
