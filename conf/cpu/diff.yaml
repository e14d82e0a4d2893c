# Add to cpu/tbu: the DIFF design, its proxy trained like the target.
strategy:
  class_path: diff
  init_args:
    supervised: {min_steps: 400, lr: 0.003, decay: cosine}
