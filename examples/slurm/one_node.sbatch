#!/bin/bash
# One run on four GPUs.
# Activate alkit's environment, then: sbatch examples/slurm/one_node.sbatch --config paper/cifar100
#SBATCH --job-name=alkit
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append

# Before the time is up, queue again. The same command then continues from its last finished phase.
trap 'scontrol requeue "$SLURM_JOB_ID"' USR1
# Slurm 22.05's srun does not inherit --cpus-per-task.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1 alkit fit --config cluster/a100 "$@" \
  --trainer.num_nodes "$SLURM_JOB_NUM_NODES" --trainer.devices "$SLURM_NTASKS_PER_NODE" &
wait $!
