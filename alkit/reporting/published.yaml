# Final test accuracy in per cent. A row names the options that a run must have.
- preset: paper/imagenet
  source: Stojnić, Laskar and Tolias, WACV 2024
  rounds: 10
  columns: [data.outlier_ratio, [0, 0.05, 0.2, 0.5, 0.8, 0.9]]
  rows:
    - [{strategy: vr_filter, model.semi: true}, [72.22, 73.22, 71.36, 73.06, 68.98, 65.22]]
    - [{strategy: vr_filter, model.semi: false}, [67.55, 64.66, 65.20, 66.16, 63.02, 62.14]]
    - [{strategy: similar}, [65.87, 64.98, 63.58, 65.14, 61.84, null]]
    - [{strategy: lfosa}, [63.06, 62.74, 62.62, 61.94, 60.05, 57.90]]
    - [{strategy: mqnet}, [65.38, 66.37, 62.37, 62.10, 54.46, 51.17]]
    - [{strategy: ccal}, [65.90, 64.51, 61.84, 63.12, 53.26, 50.45]]
    - [{strategy: badge}, [68.59, 66.45, 63.81, 61.89, 55.09, 49.07]]
    - [{strategy: random}, [65.52, 64.24, 64.26, 61.33, 53.30, 51.70]]
- preset: mqnet/cifar10
  source: Stojnić, Laskar and Tolias, WACV 2024, supplement, Table I
  rounds: 9
  columns: [data.outlier_ratio, [0.6]]
  rows:
    - [{strategy: mqnet}, [89.51]]
    - [{strategy: vr_filter, model.semi: false}, [91.63]]
    - [{strategy: vr_filter, model.semi: true}, [92.95]]
- preset: mqnet/cifar100
  source: Stojnić, Laskar and Tolias, WACV 2024, supplement, Table I
  rounds: 9
  columns: [data.outlier_ratio, [0.6]]
  rows:
    - [{strategy: mqnet}, [52.82]]
    - [{strategy: vr_filter, model.semi: false}, [54.23]]
    - [{strategy: vr_filter, model.semi: true}, [56.2]]
- preset: mqnet/imagenet
  source: Stojnić, Laskar and Tolias, WACV 2024, supplement, Table I
  rounds: 9
  columns: [data.outlier_ratio, [0.6]]
  rows:
    - [{strategy: mqnet}, [54.11]]
    - [{strategy: vr_filter, model.semi: false}, [58.0]]
    - [{strategy: vr_filter, model.semi: true}, [62.3]]
- preset: tbu/cifar10
  source: Go and Kim, 2023
  rounds: 4
  columns: [strategy, [entropy, coreset, badge]]
  rows: [[{}, [79.3, 78.6, 78.4]]]
- preset: tbu/cifar10
  source: Go and Kim, 2023
  rounds: 4
  columns: [strategy, [diff, semi, tbu]]
  rows:
    - [{strategy.base: entropy}, [71.0, 64.8, 80.7]]
    - [{strategy.base: coreset}, [76.0, 70.7, 79.6]]
    - [{strategy.base: badge}, [76.6, 70.8, 81.9]]
- preset: tbu/cifar100
  source: Go and Kim, 2023
  rounds: 4
  columns: [strategy, [badge]]
  rows: [[{}, [64.3]]]
- preset: tbu/cifar100
  source: Go and Kim, 2023
  rounds: 4
  columns: [strategy, [diff, semi, tbu]]
  rows:
    - [{strategy.base: badge}, [63.6, 61.2, 64.9]]
- preset: tbu/svhn
  source: Go and Kim, 2023
  rounds: 4
  columns: [strategy, [badge]]
  rows: [[{}, [93.4]]]
- preset: tbu/svhn
  source: Go and Kim, 2023
  rounds: 4
  columns: [strategy, [diff, semi, tbu]]
  rows:
    - [{strategy.base: badge}, [93.5, 92.1, 93.5]]
