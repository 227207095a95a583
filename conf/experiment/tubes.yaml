# @package _global_
# The tube model for live video: proposals and scores from a learned dense head.
defaults:
  - /data: tubes
  - /model: dense
  - /optimizer: dense
  - /callbacks/weight_averaging
  - /callbacks/decode_tubes
  - /analysis: default
  - /network: dense
  - /augment: default
  - /schedule: dense
  - /decoder: dense
  - _self_

name: tubes
workflow: motionrec.experiments.tubes.train_tubes
main_metric: val/video_map_50
analysis:
  flow: unrefined
reuse: null # a finished run whose model and stored scores are decoded again
init_from: null # a finished run whose network is fine-tuned, on the same or new classes
