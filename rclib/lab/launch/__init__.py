"""Running notebooks: one, a grid of them, or a grid on Slurm."""
