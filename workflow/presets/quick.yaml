# A small real experiment: minutes on two cores, with no weights to download.
experiment: quick
datasets: [fashion_mnist]
models: [rs, sw, cw, reconstruction_only, latent_only, vae]
seeds: [0]
epochs: 15
samples: 2000
features: [classifier]
