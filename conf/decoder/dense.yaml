defaults: [svm, _self_]

overlap_weight: [0.3, 0.1, 1.0]
switch_cost: [0.3, 0.15, 0.6, 1.2]
min_score: [0.1, 0.0, 0.2, 0.3, 0.4]
threshold: [0.15, 0.1, 0.2, 0.3, 0.4]
contrast: [0.95, 0.6, 0.0]
empty_score: 0.0
duplicate_overlap: 0.3
smoothing: [1.5, 0.5, 3.0]
duration_power: [2.0, 1.0, 0.0]
short_penalty: [0.1, 0.0, 0.2]
