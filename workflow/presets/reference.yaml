# Exactly the runs and scores of results/reference, apart from those of searches.yaml.
# See docs/reference.md.
experiment: reproduction
datasets: [mnist, fashion_mnist, cifar10]
models:
  # The Radon-Sobolev paper
  - rs
  - rs_author
  - rs_exact
  - sw
  - cw
  - rs_coarse
  - rs_tuned
  - rs_sharp
  # The sweep, whose ends are the two ablations
  - reconstruction_only
  - rs_lambda1
  - rs_lambda10
  - rs_lambda100
  - rs_lambda1000
  - latent_only
  # The cookbook, beside RS at the same length
  - rs_short
  - wae_gan
  - wae_mmd
  - aae
  - vae
  - avb
  - gan
  - wgan
sweep: [reconstruction_only, rs_lambda1, rs_lambda10, rs_lambda100, rs_lambda1000, latent_only]
fewer_samples: {dinov2: 2000, gmm: 2000}

model_settings:
  sw: &table1 {by_dataset: {mnist: &eight {seeds: [0, 1, 2, 3, 4, 5, 6, 7]}, fashion_mnist: *eight}}
  cw: *table1
  rs: {<<: *table1, also_score: {dinov2: [0], gmm: [0]}}
  rs_coarse: {datasets: [mnist]}
  rs_exact: &grey {datasets: [mnist, fashion_mnist], by_dataset: {fashion_mnist: {seeds: [0]}}}
  rs_tuned: *grey
  rs_sharp:
    epochs: 50
    precision: bfloat16
    seeds: &three [0, 1, 2]
    by_dataset: {cifar10: {seeds: [0]}}
    also_score: {dinov2: *three, gmm: *three}

  # The paper reads its ablations at epoch 100.
  reconstruction_only: &swept {datasets: [mnist], seeds: *three, epochs: 100, features: [classifier]}
  rs_lambda1: *swept
  rs_lambda10: *swept
  rs_lambda100: {<<: *swept, label: RS λ = 100, base: rs}
  rs_lambda1000: *swept
  latent_only: *swept

  wae_gan: &cookbook {datasets: [mnist], seeds: *three, epochs: 100}
  rs_short: {<<: *cookbook, label: RS short, base: rs}
  wae_mmd: *cookbook
  aae: *cookbook
  vae: *cookbook
  avb: *cookbook
  gan: *cookbook
  wgan: *cookbook
