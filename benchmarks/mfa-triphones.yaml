# A plain triphone GMM, which is MFA's quickest: speaker adaptation would make it align twice.
training:
  - monophone:
      num_iterations: 20
      max_gaussians: 1000
  - triphone:
      num_iterations: 15
      num_leaves: 1500
      max_gaussians: 10000
