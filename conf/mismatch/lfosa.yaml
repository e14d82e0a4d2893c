# Add to a mismatch preset: LfOSA with its paper's network and schedule.
data:
  init_args:
    inliers: all  # With inlier_count, the first ids. Assumed on Tiny ImageNet, which its code lacks.
strategy:
  class_path: lfosa
model:
  backbone: resnet18  # Without the authors' 2-D layer.
  augment: {rotate: 15}
  train: {epochs: 100, milestones: [20, 40, 60, 80]}
rounds: 9
