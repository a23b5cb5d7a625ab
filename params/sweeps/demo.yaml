# Three short runs, to try a pool or a cluster with.
dataset: demo
slurm: {minutes: 15, cpus: 1}

runs:
  - notebook: "03"
    seed: [0, 1]
  - notebook: "03"
    variant: dot_attention
