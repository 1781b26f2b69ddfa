# The full experiment. docs/configuration.md explains every key.
# yaml-language-server: $schema=workflow/schemas/config.schema.json

experiment: full
datasets: [mnist, fashion_mnist, cifar10]
models:
  # The Radon-Sobolev paper
  - rs
  - rs_author
  - rs_exact
  - sw
  - cw
  - reconstruction_only
  - latent_only
  - rs_coarse
  - rs_h1
  - rs_tuned
  - rs_patch
  - rs_sharp
  - rs_large
  # The baselines of "From optimal transport to generative modeling: the VEGAN cookbook"
  - wae_gan
  - wae_mmd
  - aae
  - vae
  - avb
  - gan
  - wgan
  # The other values of λ for `sweep`
  - rs_lambda1
  - rs_lambda10
  - rs_lambda1000
sweep: [reconstruction_only, rs_lambda1, rs_lambda10, rs, rs_lambda1000, latent_only]
seeds: [0, 1, 2]
epochs: 500

samples: 10000
features: [inception]  # or classifier, dinov2; table 1 shows the first
samplers: [prior]  # also gmm, reconstruction; their metrics get a prefix, as in gmm_fid
feature_precision: tf32  # float32 on a CPU
fid_weights: null  # a local copy of the 2015 Inception weights, instead of the download
dinov2: facebook/dinov2-small  # a name on Hugging Face, or a folder

data_dirs: [/usr/share/datasets]  # searched before any download
device: auto
threads: 1  # CPU threads for each job
cuda_graphs: auto  # use them where `rsvae check` found that they match eager mode

# The paper's protocol. A dataset's entry overrides it, and a model's entry overrides both.
training:
  cost: squared
  weight: 100
  batch_size: 469
  learning_rate: 0.001
  beta1: 0.9
  beta2: 0.999

dataset_settings:
  mnist: {label: MNIST, source: mnist, network: dense, latent_dim: 8}
  fashion_mnist: {label: Fashion-MNIST, source: fashion_mnist, network: dense, latent_dim: 8}
  cifar10: {label: CIFAR-10, source: cifar10, network: conv, latent_dim: 64, batch_size: 391}

model_settings:
  rs: {label: RS, penalty: {name: energy, normal: paper}}
  rs_exact: {label: RS exact, penalty: {name: energy, normal: exact}}
  sw: {label: SW, penalty: {name: sliced_wasserstein, directions: 1000}}
  cw: {label: CW, penalty: cramer_wold}
  reconstruction_only: {label: RS λ = 0, base: rs, weight: 0}
  latent_only: {label: RS latent alone, base: rs, cost_weight: 0}
  rs_coarse: {label: RS coarse, penalty: {name: energy, normal: coarse}}
  rs_h1: {label: RS H¹, penalty: {name: sobolev, s: 1}}
  rs_tuned:  # chosen on held-out MNIST images: see docs/reference.md
    label: RS tuned
    penalty: {name: energy, beta: 0.2, normal: exact, unbiased: true}
    weight: 1000
    batch_size: 128
    average: 0.999
  # These two add a loss term on generated images. docs/reference.md has their tuning too.
  rs_patch: {label: RS patch, base: rs_tuned, image_penalty: patches, image_weight: 30}
  rs_sharp:
    label: RS sharp
    base: rs_tuned
    image_penalty: critic
    image_weight: 30
    critic_width: 32
    learning_rate: 0.0005
    critic_learning_rate: 0.001
    beta1: 0.5
  rs_large:  # ResNets, and a second RS distance, between a critic's features of the images
    label: RS large
    base: rs_tuned
    network: {name: resnet, width: 64}
    latent_dim: 128
    image_penalty: features
    image_weight: 5
    critic_width: 64
    critic_augment: [{name: shift, pixels: 2}]
    learning_rate: 0.0003
    critic_learning_rate: 0.0006
    beta1: 0.5
    schedule: cosine
    precision: bfloat16
    epochs: 100
    steps_per_epoch: 500  # 50,000 steps in all, on a dataset of any size
    by_dataset: {cifar10: {augment: [flip]}}  # a mirrored digit or shoe is not in its dataset

  wae_gan: {label: WAE-GAN, penalty: adversarial, weight: 200, batch_size: 100, beta1: 0.5}
  wae_mmd: {label: WAE-MMD, base: wae_gan, penalty: mmd}
  aae: {label: AAE, base: wae_gan, cost: bernoulli, weight: 1}
  vae: {label: VAE, objective: vae, encoder: gaussian, cost: bernoulli, weight: 1}
  avb:
    label: AVB
    base: vae
    objective: avb
    encoder: implicit
    batch_size: 128
    beta1: 0.5
    learning_rate: 0.00005
    critic_learning_rate: 0.0001
  gan:
    label: GAN
    objective: gan
    encoder: none
    batch_size: 100
    beta1: 0.5
    learning_rate: 0.0002
    critic_learning_rate: 0.001
  wgan:
    label: WGAN-GP
    base: gan
    objective: wgan
    weight: 10
    critic_steps: 5
    beta2: 0.9
    learning_rate: 0.001

  rs_lambda1: {label: RS λ = 1, base: rs, weight: 1}
  rs_lambda10: {label: RS λ = 10, base: rs, weight: 10}
  rs_lambda1000: {label: RS λ = 1000, base: rs, weight: 1000}

  # Loads the weights that the paper's author published, on the datasets that have them.
  rs_author: {label: Author’s RS, base: rs, weights: author, epochs: 500}
