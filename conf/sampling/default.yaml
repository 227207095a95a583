positive_overlap: 0.5 # IoU above which a region is an example of an action in fine-tuning
positives: 32
negatives: 96
jitter: 12 # loose copies of each true box, since few proposals fit well
idle_steps: 4 # an actor's box this many steps before and after the action is a negative
near_overlap: 0.25 # IoU above which a region trains box regression
near_weight: 1.0 # of their box and class losses in fine-tuning
