# snakemake --cores 8 --profile slurm
#
# Your cluster's names go here and nowhere else. Left out, Slurm's defaults apply.

default-resources:
  # slurm_account: my_account
  mem_mb: 4000
  runtime: 30
  local_jobs: 1  # The rules that are submitted set 0.

# A run is one submission, so all its jobs must request the same partition and GPU type:
# set-resources:
#   train: &gpu
#     slurm_partition: gpu
#     gpu_model: a100-80gb  # or, where that is the custom, gres: "gpu:a100-80gb:1"
#   submission: *gpu
#   samples: *gpu
#   latents: *gpu
#   memorisation: *gpu
#   features: *gpu
#   score: *gpu
#   classifier: *gpu
#   test_features: *gpu
#   baseline_features: *gpu
#   baseline_score: *gpu
#   check: *gpu

executor: slurm
jobs: 64
resources:
  local_jobs: 4  # The jobs at once on the login node. Snakemake's own `local-cores` has no effect.
  gpu: 1  # For each submission.
  slots: 8  # For each submission. A dense network's training takes one, and most other jobs more.
set-resource-scopes:
  gpu: local
  slots: local
# Eight runs of dense networks share one submission and its GPU.
group-components: [run=8]
# A retry gets more memory and time, and training resumes from its checkpoint.
retries: 3
keep-going: true
slurm-no-requeue: true  # Snakemake submits a preempted job again itself.
latency-wait: 60
# sacct needs an accounting database, which not every cluster has.
slurm-status-command: squeue
