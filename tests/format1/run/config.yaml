strategy:
  class_path: alkit.named.strategies.eaoa
  init_args:
    inlier_margin: -25.0
    outlier_margin: -7.0
    neighbours: 250
    initial_k: 5
    target_rate: 0.6
data:
  class_path: alkit.named.datamodules.folder
  init_args:
    inliers:
    - red
    - green
    outlier_ratio: null
    pool_size: null
    initial_per_class: 2
    initial_size: null
    test_share: 0.2
    split_file: null
    candidates: null
    root: images
model:
  learner: heads
  members: 1
  semi: false
  outlier_class: false
  aux_loss: none
  pseudo_weights: true
  backbone: helpers.Colours
  stem: auto
  weights: null
  frozen: true
  image_size: null
  crop: null
  normalize: true
  augment:
    flip: true
    pad: 0
    min_area: 1.0
    dropout: 0.1
  train:
    epochs: 10
    min_steps: 60
    batch_size: 32
    optimizer: adam
    lr: 0.001
    nesterov: false
    weight_decay: 0.0
    decay: constant
    milestones: []
    gamma: 0.1
    warmup_epochs: 0
  semi_train:
    epochs: 3
    min_steps: 0
    batch_size: 256
    optimizer: adam
    lr: 0.001
    nesterov: false
    weight_decay: 0.0
    decay: constant
    milestones: []
    gamma: 0.1
    warmup_epochs: 0
  pretrain:
    epochs: 0
    min_steps: 0
    batch_size: 128
    optimizer: adam
    lr: 0.003
    nesterov: false
    weight_decay: 0.0
    decay: cosine
    milestones: []
    gamma: 0.1
    warmup_epochs: 0
    temperature: 0.5
    min_area: 0.25
    seed: 0
  heads:
    steps: 150
    lr: 0.1
    penalty: 0.03
    dropout: 0.2
    semi_epochs: 1
    semi_lr: 0.03
  compile: false
  tf32: false
  parallel: data
trainer:
  accelerator: auto
  strategy: auto
  devices: auto
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  log_every_n_steps: null
  enable_checkpointing: null
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  profiler: null
  detect_anomaly: false
  plugins: null
  sync_batchnorm: false
  default_root_dir: null
rounds: 1
budget: 4
filter: false
seed: 0
