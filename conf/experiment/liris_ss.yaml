# @package _global_
# The paper's pipeline on selective search proposals.
defaults:
  - liris_hms
  - override /proposals: ss
  - _self_

name: liris_ss
