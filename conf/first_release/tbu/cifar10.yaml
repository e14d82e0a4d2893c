# As alkit's first release had it, for the runs that were begun with it. Never edit it.
data:
  class_path: cifar10
  init_args:
    initial_size: 1000
strategy:
  class_path: tbu
  init_args:
    proxy: wrn28_2
    freematch:
      {epochs: 200, batch_size: 64, lr: 0.03, decay: freematch, optimizer: sgd, nesterov: true, weight_decay: 0.0005, min_steps: 0}
    pool_ratio: 7
    momentum: 0.999
    percentile: 10
    prior: 1.0
model:
  backbone: resnet18
  normalize: true
  augment: {flip: true, pad: 4}
  train:
    {epochs: 200, batch_size: 128, lr: 0.1, decay: steps, milestones: [160], gamma: 0.1,
     optimizer: sgd, nesterov: true, weight_decay: 0.0005, min_steps: 0}
rounds: 4
budget: 1000
