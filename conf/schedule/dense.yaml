passes: 4 # frames trained on, as a multiple of the training set's steps, within these bounds:
min_frames: 6000
max_frames: 200000
batch_frames: auto # 16, or up to 64 on a GPU, with fewer batches and a higher learning rate
appearance_rate: 0.05 # the backbones' learning rates, as a share of optimizer.lr
flow_rate: 1.0
averaging: 0.07 # the final weights are a running average over about this share of training
refit: 0.4 # then train this share longer with the validation clips added, once they have been scored
