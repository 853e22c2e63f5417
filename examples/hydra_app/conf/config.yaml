model:
  kernel: rbf
  C: 1.0
  gamma: 0.01
folds: 3
