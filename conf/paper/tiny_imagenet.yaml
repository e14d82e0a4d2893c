# Tiny ImageNet, its 25 land mammals as inliers (inferred from the paper, not confirmed), 80 % outliers.
# Stojnić, Laskar and Tolias, WACV 2024. "Assumed" marks what the paper and its code leave open.
if_chosen: [paper/ccal, paper/mqnet, paper/uherding, tbu/diff, tbu/proxy]
data:
  class_path: tiny_imagenet
  init_args:
    outlier_ratio: 0.8  # Assumed: the pool is as large as this ratio allows.
    initial_per_class: 5  # Assumed.
    pool_seed: 0  # All seeds share their images, and so one pre-training.
model:
  backbone: resnet18
  mixed_precision: true  # For speed on a GPU; the authors train in float32.
  stem: small
  augment: {flip: true}
  pretrain:
    epochs: 700
    batch_size: 64
    optimizer: sgd
    lr: 0.1
    decay: cosine
    # Assumed from here on, as are momentum 0.9, the projection to 128 values and the strength of the colour jitter.
    weight_decay: 0
    warmup_epochs: 0
    temperature: 0.5
    min_area: 0.08
  train: {epochs: 10, min_steps: 0, batch_size: 32, optimizer: adam, lr: 0.0005}
  semi_train: {epochs: 3, batch_size: 256, optimizer: adam, lr: 0.0005}
rounds: 10
budget: 100  # Assumed.
