# The searches of results/reference, all on held-out training images. See docs/reference.md.
experiment: searches
datasets: [mnist_held_out, mnist_search, fashion_search, cifar_search]
models:
  - rs
  - rs_tuned
  # The search for rs_tuned
  - trial_1a
  - trial_1b
  - trial_1c
  - trial_1d
  - trial_1e
  - trial_1f
  - trial_1g
  - trial_1h
  - trial_1i
  - trial_1j
  - trial_2
  - trial_3a
  - trial_3b
  - trial_3c
  - trial_3d
  - trial_4a
  - trial_4b
  - trial_5a
  - trial_5b
  - trial_5c
  # The search for rs_sharp
  - trial_6
  - trial_7
  - trial_8
  # The search for rs_large
  - large_1

dataset_settings:
  mnist_held_out:
    label: MNIST (first search)
    source: mnist
    holdout: 10000
    network: dense
    latent_dim: 8
    epochs: 100
    seeds: [0, 1, 2]
    features: [classifier]
  mnist_search:
    <<: &search
      holdout: 10000
      network: dense
      latent_dim: 8
      epochs: 20
      seeds: [0]
      samples: 1500
      feature_precision: bfloat16
    label: MNIST (second search)
    source: mnist
  fashion_search: {<<: *search, label: Fashion-MNIST (second search), source: fashion_mnist}
  cifar_search:
    label: CIFAR-10 (third search)
    source: cifar10
    holdout: 2000
    seeds: [0]
    samples: 2000
    feature_precision: bfloat16

model_settings:
  rs: {datasets: [mnist_held_out]}
  rs_tuned: {datasets: [mnist_search, fashion_search]}

  # Each trial starts from its base. trial_5c has the settings of rs_tuned, and trial_6 of rs_sharp.
  trial_1a:
    label: Trial 1
    <<: &trial {datasets: [mnist_held_out], seeds: [0], base: rs}
    penalty: &unbiased {name: energy, normal: exact, unbiased: true}
  trial_1b: {<<: *trial, label: Trial 2, penalty: {name: sobolev, s: 1}}
  trial_1c: {<<: *trial, label: Trial 3, weight: 1000}
  trial_1d: {<<: *trial, label: Trial 4, batch_size: 128}
  trial_1e: {<<: *trial, label: Trial 5, learning_rate: 0.003}
  trial_1f: {<<: *trial, label: Trial 6, schedule: cosine}
  trial_1g: {<<: *trial, label: Trial 7, average: 0.999}
  trial_1h: {<<: *trial, label: Trial 8, encoder: gaussian}
  trial_1i: {<<: *trial, label: Trial 9, cost: bernoulli}
  trial_1j: {<<: *trial, label: Trial 10, cost: absolute}
  trial_2: {<<: *trial, label: Trial 11, base: trial_1d, average: 0.999}
  trial_3a: {<<: *trial, label: Trial 12, base: trial_2, penalty: *unbiased}
  trial_3b: {<<: *trial, label: Trial 13, base: trial_2, weight: 300}
  trial_3c: {<<: *trial, label: Trial 14, base: trial_2, batch_size: 64}
  trial_3d: {<<: *trial, label: Trial 15, base: trial_2, encoder: gaussian, weight: 30}
  trial_4a: {<<: *trial, label: Trial 16, base: trial_3a, weight: 300}
  trial_4b: {<<: *trial, label: Trial 17, base: trial_3a, learning_rate: 0.003}
  trial_5a: {<<: *trial, label: Trial 18, base: trial_4a, penalty: {<<: *unbiased, beta: 0.5}}
  trial_5b: {<<: *trial, label: Trial 19, base: trial_5a, weight: 1000}
  trial_5c:
    label: Trial 20
    <<: *trial
    base: trial_5b
    penalty: {<<: *unbiased, beta: 0.2}

  trial_6:
    label: Trial 21
    <<: &sharper {datasets: [mnist_search, fashion_search]}
    base: rs_tuned
    image_penalty: critic
    image_weight: 30
    critic_width: 32
    learning_rate: 0.0005
    critic_learning_rate: 0.001
    beta1: 0.5
  trial_7: {<<: *sharper, label: Trial 22, base: trial_6, critic_norm: spectral, image_weight: 100}
  trial_8:
    label: Trial 23
    datasets: [fashion_search]
    base: rs_tuned
    image_penalty: patches
    image_weight: 30

  # The first trial for rs_large has its settings, at half the width and batch size.
  large_1:
    label: Trial 24
    datasets: [cifar_search]
    base: rs_tuned
    network: {name: resnet, width: 32}
    latent_dim: 128
    image_penalty: features
    image_weight: 5
    critic_width: 32
    critic_augment: [{name: shift, pixels: 2}]
    augment: [flip]
    batch_size: 64
    learning_rate: 0.0003
    critic_learning_rate: 0.0006
    beta1: 0.5
    schedule: cosine
    precision: bfloat16
    epochs: 8
    steps_per_epoch: 500
