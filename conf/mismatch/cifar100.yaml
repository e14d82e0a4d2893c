# The class-mismatch protocol on CIFAR-100, with EAOA's network and schedule.
# Ning et al., CVPR 2022, and Zong and Huang, CVPR 2025. "Assumed" marks what the papers and their code leave open.
if_chosen: [paper/ccal, paper/mqnet, paper/uherding, tbu/diff, tbu/proxy]
data:
  class_path: cifar100
  init_args:
    inliers:
      [27, 56, 53, 69, 57, 89, 77, 21, 37, 86, 51, 46, 30, 68, 49, 18, 20, 43, 54, 19, 92, 31, 3, 82, 26, 12, 67,
       17, 63, 55, 91, 62, 99, 38, 47, 50, 78, 24, 0, 44]
    inlier_count: 30  # The papers run 20, 30 and 40.
    initial_share: 0.08
strategy:
  class_path: eaoa
model:
  backbone: narrow_resnet18
  mixed_precision: true  # For speed on a GPU; the authors train in float32.
  init: pytorch  # Assumed.
  mean: [0.5071, 0.4867, 0.4408]
  std: [0.2675, 0.2565, 0.2761]
  augment: {flip: true, pad: 4, border: black}
  train:
    {epochs: 200, min_steps: 0, batch_size: 128, optimizer: sgd, lr: 0.01, weight_decay: 0.0005,
     decay: steps, milestones: [60, 120, 180], gamma: 0.5}
  semi_train: {epochs: 3, batch_size: 256, optimizer: adam, lr: 0.0005}  # Assumed: as in Stojnić et al.
rounds: 10
budget: 1500
