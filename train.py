"""Run an experiment, for example `python train.py experiment=liris_hms`."""

from motionrec.cli.train import main

if __name__ == "__main__":
    main()
