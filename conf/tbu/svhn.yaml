# SVHN without outliers: a Wide-ResNet proxy proposes for a ResNet18.
# Go and Kim, 2023. "Assumed" marks what the paper and its code leave open.
data:
  class_path: svhn
  init_args:
    initial_size: 1000
strategy:
  class_path: tbu
  init_args:
    proxy: wrn28_2
    warmup:  # Assumed: the warm-up keeps FreeMatch's labeled batch size.
      {epochs: 50, batch_size: 64, lr: 0.1, optimizer: sgd, nesterov: true, weight_decay: 0.0005, min_steps: 0}
    freematch:
      {epochs: 150, batch_size: 64, lr: 0.03, decay: freematch, optimizer: sgd, nesterov: true, weight_decay: 0.0005, min_steps: 0}
    pool_ratio: 7
    momentum: 0.999
    percentile: 10
    prior: 1.0  # Assumed: the paper's stated prior. Its code uses 1e-7.
model:
  backbone: resnet18
  mixed_precision: true  # For speed on a GPU; the authors train in float32.
  normalize: true  # Assumed: ImageNet's mean and deviation serve for the data set's own.
  augment: {flip: true, pad: 4}
  train:
    {epochs: 200, batch_size: 128, lr: 0.01, decay: constant,
     optimizer: sgd, nesterov: true, weight_decay: 0.0005, min_steps: 0}
rounds: 4
budget: 1000
