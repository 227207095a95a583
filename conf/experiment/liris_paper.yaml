# @package _global_
# The paper's method, at seconds a frame. Add proposals=ss for its selective search rows.
# docs/papers.md lists the parts that stand in for ones that cannot be had.
defaults:
  - /data: tubes
  - /model: regions
  - /optimizer: sgd
  - /callbacks/weight_averaging
  - /callbacks/decode_tubes
  - /analysis: paper
  - /proposals: paper
  - /network: alexnet
  - /augment: paper
  - /sampling: paper
  - /schedule: paper
  - /svm: paper
  - /decoder: paper
  - _self_

name: liris_paper
workflow: motionrec.experiments.tubes.train_tubes
main_metric: val/liris_f1
reuse: null # a finished run whose model and stored scores are decoded again
init_from: null # a finished run whose network is fine-tuned, on the same or new classes
data:
  sampling: ${sampling}
proposals:
  search: { scale: 1.0, thorough: true, on_motion: false, max_boxes: 2000 }
  refinements: 0
  power_set: null
  max_components: null
model:
  person_loss: detached
  loss: { label_smoothing: 0.0 }
