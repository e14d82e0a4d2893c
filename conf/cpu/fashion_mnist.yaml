# Four kinds of top in a pool of 6,000 that is 80 % other clothes; a small CNN.
data:
  class_path: fashion_mnist
  init_args:
    inliers: [0, 2, 4, 6]
    initial_per_class: 5
    outlier_ratio: 0.8
    pool_size: 6000
rounds: 4
budget: 100
