defaults: [dense, _self_]

kind: pooled
pruning:
  min_score: -0.95
  nms_overlap: 0.3
