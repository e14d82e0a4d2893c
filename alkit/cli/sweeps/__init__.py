"""Many runs from one command: listing them, checking them, and running them side by side or on Slurm."""
