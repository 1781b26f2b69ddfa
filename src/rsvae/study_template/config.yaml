# A study of your own. rsvae's docs/study.md walks through one, and docs/configuration.md has every key.
# yaml-language-server: $schema=workflow/schemas/config.schema.json

experiment: study
title: Your title
authors: [Your name]
reproduction: false

datasets: [fashion_mnist]
models: [mine, rs, vae]
seeds: [0, 1]

# Small values, for a first look. For FID as papers report it, set `samples: 10000` and `features: [inception]`.
epochs: 10
samples: 2000
features: [classifier]
data_dirs: [/usr/share/datasets]  # searched before any download

dataset_settings:
  mnist: {label: MNIST, source: mnist}
  fashion_mnist: {label: Fashion-MNIST, source: fashion_mnist}
  cifar10: {label: CIFAR-10, source: cifar10}

model_settings:
  mine:
    label: Mine
    penalty: {name: energy, beta: 0.5}  # or a function of yours: {name: "losses.py:NAME", OPTION: VALUE}
    grid: {weight: [10, 100]}

  # Models to compare with
  rs: {label: RS, penalty: {name: energy, normal: paper}}
  sw: {label: SW, penalty: sliced_wasserstein}
  cw: {label: CW, penalty: cramer_wold}
  vae: {label: VAE, objective: vae, encoder: gaussian, cost: bernoulli, weight: 1}
