# @package _global_
# `-m cluster=slurm` submits each job of a sweep. One that runs out of time is queued again, and resumes.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    nodes: ${trainer.num_nodes}
    tasks_per_node: ${trainer.devices}
    gpus_per_node: ${trainer.devices}
    cpus_per_task: 4
    mem_gb: 32
    timeout_min: 240
    max_num_timeout: 10
