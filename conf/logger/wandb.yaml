_target_: pytorch_lightning.loggers.WandbLogger
project: motionrec
entity: null
name: null # null is the job's overrides
group: null # null is the sweep's folder
tags: null
mode: null # `offline` only writes into the run folder, for `wandb sync`; null follows WANDB_MODE
offline: false # the same as mode=offline
