defaults:
  - _self_
  - trainer: default
  - logger: csv
  - optional cluster: null
  - experiment: ???
  - override hydra/job_logging: stdout

name: ??? # these three are set by the experiment
workflow: ??? # a function from a Run to its metrics
main_metric: ??? # what a sweeper tunes; a validation metric where there is one
goal: maximize # or minimize, if the main metric is an error

seed: 0
cache_dir: ${oc.env:MOTIONREC_CACHE,"~/.cache/motionrec"}
checkpoint_seconds: 10 # the least time between two checkpoints
data:
  root: null # null generates a sample

hydra:
  output_subdir: null # Hydra would overwrite an earlier run's record before the folder is checked
  job_logging:
    root:
      level: WARNING
  run:
    dir: outputs/${name}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d_%H-%M-%S_%f}
  callbacks:
    sweep:
      _target_: motionrec.cli.train.Sweep
