# The class-mismatch protocol on CIFAR-10, with EAOA's network and schedule.
# Ning et al., CVPR 2022, and Zong and Huang, CVPR 2025. "Assumed" marks what the papers and their code leave open.
if_chosen: [paper/ccal, paper/mqnet, paper/uherding, tbu/diff, tbu/proxy]
data:
  class_path: cifar10
  init_args:
    inliers:
      [8, 2, 7, 4]
    inlier_count: 3  # The papers run 2, 3 and 4.
    initial_share: 0.01
strategy:
  class_path: eaoa
model:
  backbone: narrow_resnet18
  mixed_precision: true  # For speed on a GPU; the authors train in float32.
  init: pytorch  # Assumed.
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.2023, 0.1994, 0.2010]
  augment: {flip: true, pad: 4, border: black}
  train:
    {epochs: 200, min_steps: 0, batch_size: 128, optimizer: sgd, lr: 0.01, weight_decay: 0.0005,
     decay: steps, milestones: [60, 120, 180], gamma: 0.5}
  semi_train: {epochs: 3, batch_size: 256, optimizer: adam, lr: 0.0005}  # Assumed: as in Stojnić et al.
rounds: 10
budget: 1500
