defaults: [ss, _self_] # the search gives training its negatives

segmentation: # a pixel is foreground where the weighted sum of both, each from 0 to 1, passes 0.5
  prior_weight: 1.0
  motion_weight: 0.3
  min_share: 0.002 # of the picture, for a component to count
  power_set: 5 # the largest components come in every combination, the others alone and in pairs
  most_components: 16
maps: null # binary maps made elsewhere: a folder with a frame folder or video for each clip
