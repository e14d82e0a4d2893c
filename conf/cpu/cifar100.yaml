# The ensemble paper's design on CIFAR-100, with a small CNN, 30 epochs of SimCLR and 3 rounds.
data:
  class_path: cifar100
  init_args:
    initial_per_class: 5
    pool_size: 9900
model:
  pretrain: {epochs: 30}
  train: {min_steps: 150}
  semi_train: {epochs: 1}
rounds: 3
budget: 200
