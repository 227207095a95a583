defaults: [svm, _self_]

overlap_weight: [0.5, 0.2, 1.0]
switch_cost: [0.3, 0.15, 0.6, 1.0]
min_score: [0.15, 0.0, 0.25, 0.35]
threshold: [0.2, 0.1, 0.15, 0.25, 0.3, 0.4]
empty_score: 0.0
short_penalty: [0.1, 0.0, 0.2]
