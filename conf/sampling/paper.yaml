defaults: [default, _self_]

jitter: 0
idle_steps: 0
box_overlap: 0.6
box_weight: 0.0
