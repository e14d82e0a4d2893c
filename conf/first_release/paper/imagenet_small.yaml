# As alkit's first release had it, for the runs that were begun with it. Never edit it.
data:
  class_path: imagenet
  init_args:
    outlier_ratio: 0.8
    initial_per_class: 5
model:
  backbone: resnet18
  stem: standard
  image_size: 224
  crop: 0.875
  normalize: false
  augment:
    flip: true
    min_area: 0.08
  pretrain:
    epochs: 700
    batch_size: 100
    optimizer: sgd
    lr: 0.1
    decay: cosine
    temperature: 0.5
    min_area: 0.08
  train: {epochs: 10, min_steps: 0, batch_size: 32, optimizer: adam, lr: 0.0005}
  semi_train: {epochs: 3, batch_size: 256, optimizer: adam, lr: 0.0005}
rounds: 10
budget: 100
