defaults: [regions, _self_] # the paper gives none; this is R-CNN's optimiser

batch_frames: 2
optimizer: sgd
learning_rate: 0.001
appearance_rate: 1.0
flow_rate: 1.0
weight_decay: 0.0005
averaging: 0.0
