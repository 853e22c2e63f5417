"""`--slurm`: workers as Slurm jobs, which come and go with the demand."""
