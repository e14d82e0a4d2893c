# The class-mismatch protocol on Tiny ImageNet, with EAOA's network and schedule.
# Ning et al., CVPR 2022, and Zong and Huang, CVPR 2025. "Assumed" marks what the papers and their code leave open.
if_chosen: [paper/ccal, paper/mqnet, paper/uherding, tbu/diff, tbu/proxy]
data:
  class_path: tiny_imagenet
  init_args:
    inliers:
      [n02669723, n02769748, n04371430, n03179701, n02791270, n04070727, n02125311, n03584254, n02883205, n04133789,
       n07747607, n07579787, n04532670, n02106662, n02423022, n02231487, n07920052, n02165456, n04149813, n01770393,
       n02236044, n03854065, n03983396, n02123045, n01774384, n03201208, n03992509, n07711569, n03977966, n04532106,
       n03126707, n02058221, n02815834, n04597913, n02906734, n04596742, n02085620, n02226429, n02927161, n04562935]
    inlier_count: 30  # The papers run 20, 30 and 40.
    initial_share: 0.08
strategy:
  class_path: eaoa
model:
  backbone: narrow_resnet18
  mixed_precision: true  # For speed on a GPU; the authors train in float32.
  init: pytorch  # Assumed.
  augment: {flip: true, pad: 4, border: black}
  train:
    {epochs: 200, min_steps: 0, batch_size: 128, optimizer: sgd, lr: 0.01, weight_decay: 0.0005,
     decay: steps, milestones: [60, 120, 180], gamma: 0.5}
  semi_train: {epochs: 3, batch_size: 256, optimizer: adam, lr: 0.0005}  # Assumed: as in Stojnić et al.
rounds: 10
budget: 1500
