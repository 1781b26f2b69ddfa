# The runs of results/reference, which holds those that are done. See docs/reference.md.
experiment: reproduction
datasets: [mnist, fashion_mnist]
models: [rs, rs_exact, sw, cw, reconstruction_only, latent_only, rs_coarse]
seeds: [0]

model_settings:
  reconstruction_only: {datasets: [mnist]}
  latent_only: {datasets: [mnist]}
  rs_coarse: {datasets: [mnist]}
