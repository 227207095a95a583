defaults: [paper, _self_]

overlap_weight: [1.0, 0.3, 3.0]
switch_cost: [2.0, 1.0, 0.5, 4.0]
rival_classes: [true, false]
min_score: [-0.25, -1.5, -1.0, -0.5, 0.0, 0.3]
min_frames: 1
area_ratio: null
max_paths: null
threshold: [-0.4, -0.8, -0.6, -0.2, 0.0]
contrast: [0.0, 0.6, 0.95] # below 1, so that a long, steady action stays whole
empty_score: -1.0
duplicate_overlap: 0.2
max_gap: 2
smoothing: [2.0, 1.0, 4.0]
duration_power: [0.5, 0.0, 1.0]
short_penalty: [0.3, 0.0, 0.6]
