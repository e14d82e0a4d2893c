#!/bin/bash
# Four strategies with five seeds, one GPU each. Afterwards: alkit report runs
# Activate alkit's environment, then: sbatch examples/slurm/array.sbatch --config paper/cifar100
#SBATCH --job-name=alkit
#SBATCH --array=0-19
#SBATCH --ntasks=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append

# Before the time is up, queue again. The same command then continues from its last finished phase.
# One task's $SLURM_JOB_ID is that of the whole array, so each names itself by its index.
trap 'scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"' USR1
strategies=(vr_filter random badge lfosa)
# Slurm 22.05's srun does not inherit --cpus-per-task.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" alkit fit --config cluster/a100 "$@" --trainer.strategy auto --trainer.devices 1 \
  --strategy "${strategies[SLURM_ARRAY_TASK_ID % ${#strategies[@]}]}" \
  --seed "$((SLURM_ARRAY_TASK_ID / ${#strategies[@]}))" &
wait $!
