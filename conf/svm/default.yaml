c: 0.001
bias_multiplier: 10.0
positive_weight: 2.0
positive_overlap: 0.75
negative_overlap: 0.3
mining_rounds: 4
frames: 2000 # training steps whose regions are described
regions_per_frame: 24
own_proposals: true # add the proposals that detection will see to selective search's
ridge: 100.0 # of box regression
