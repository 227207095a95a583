kind: alexnet
pretrained: true # ImageNet weights from torchvision; a folder supplies alexnet.pth
pruning:
  min_score: -1000.0
  nms_overlap: 0.3
  most: 100
