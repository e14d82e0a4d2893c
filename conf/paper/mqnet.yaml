# Add to a paper preset: MQNet with its authors' CSI schedule.
strategy:
  class_path: mqnet
  init_args:
    encoder:
      epochs: 1000
      min_steps: 0
      batch_size: 32
      optimizer: lars
      lr: 1.0
      warmup_epochs: 10
      decay: cosine
      weight_decay: 0.000001
      min_area: 0.08
