# For scores from 0 to 1.
defaults: [paper, _self_]

threshold: [0.2, 0.05, 0.1, 0.3, 0.4]
min_score: [0.2, 0.0, 0.1, 0.3, 0.4]
overlap_weight: 0.3
switch_cost: 0.3
rival_classes: false
top_scores: null
min_frames: 1
area_ratio: null
max_paths: null
contrast: 0.95 # below 1, so that a long, steady action stays whole
empty_score: 0.0
duplicate_overlap: 0.3
max_gap: 2
smoothing: 1.5
duration_power: 2.0
short_penalty: 0.2
