# Add to a mismatch preset: EAOA with its paper's network and schedule.
strategy:
  class_path: eaoa
model:
  backbone: narrow_resnet18
  augment: {rotate: 0}
  train: {epochs: 200, milestones: [60, 120, 180]}
rounds: 10
