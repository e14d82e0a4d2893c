# Add to a paper preset: CCAL with its authors' encoder schedules.
strategy:
  class_path: ccal
  init_args:
    semantic:  # The authors use 2000 epochs on CIFAR-100.
      epochs: 700
      min_steps: 0
      batch_size: 128
      optimizer: sgd
      lr: 1.0
      warmup_epochs: 10
      decay: cosine
      weight_decay: 0.000001
      min_area: 0.08
    distinctive:
      epochs: 700
      min_steps: 0
      batch_size: 128
      optimizer: sgd
      lr: 1.0
      warmup_epochs: 10
      decay: cosine
      weight_decay: 0.000001
      min_area: 0.08
