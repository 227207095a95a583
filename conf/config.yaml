defaults:
  - _self_
  - trainer: default
  - logger: csv
  - experiment: ???

name: ??? # these three are set by the experiment
workflow: ??? # a function from a Run to its metrics
main_metric: ??? # what a sweeper maximises; a validation metric where there is one

seed: 0
cache_dir: ${oc.env:MOTIONREC_CACHE,"~/.cache/motionrec"}
data:
  root: null # null generates a sample

hydra:
  run:
    dir: outputs/${name}/${now:%Y-%m-%d_%H-%M-%S}
  sweep:
    dir: multirun/${now:%Y-%m-%d_%H-%M-%S}
