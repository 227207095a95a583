defaults: [default, _self_]

jitter: 0
idle_steps: 0
near_overlap: 0.6
near_weight: 0.0
