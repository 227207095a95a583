_target_: motionrec.training.muon.Muon # for weight matrices, with AdamW for the rest
_partial_: true # the module adds its parameters
lr: 0.006
weight_decay: 0.05
betas: [0.9, 0.95] # of AdamW
