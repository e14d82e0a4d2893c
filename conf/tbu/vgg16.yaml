# Add to a tbu preset: VGG-16 as the target.
model:
  backbone: vgg16
  train: {lr: 0.01, decay: constant}
