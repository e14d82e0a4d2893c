# Add to a mismatch preset: E²OAL with its paper's network and schedule.
strategy:
  class_path: e2oal
model:
  backbone: narrow_resnet50
  augment: {rotate: 0}
  train: {epochs: 200, milestones: [60, 120, 180]}
rounds: 10
