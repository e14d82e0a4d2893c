# Add to a mismatch preset: EOAL with its paper's network and schedule.
strategy:
  class_path: eoal
model:
  backbone: narrow_resnet18
  augment: {rotate: 15}
  train: {epochs: 300, milestones: [60, 120, 180, 240]}
rounds: 10
