"""A sweep as a Slurm array."""

import shlex
from pathlib import Path


def array_script(commands: list[list[str]], folder: Path, at_once: int | None, report: list[str]) -> str:
    cases = "\n".join(f"  {number}) set -- {shlex.join(command)} ;;" for number, command in enumerate(commands))
    afterwards = " ".join(shlex.join(["alkit", "report", str(folder), *report]).split())
    return f"""#!/bin/bash
# Written by alkit. Activate its environment, and submit this with sbatch, whose options override those below.
# Afterwards: {afterwards}
#SBATCH --job-name=alkit
#SBATCH --array=0-{len(commands) - 1}{f"%{at_once}" if at_once else ""}
#SBATCH --ntasks=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append

cd {shlex.quote(str(Path.cwd()))} || exit
case "$SLURM_ARRAY_TASK_ID" in
{cases}
  *) echo "This sweep has no task $SLURM_ARRAY_TASK_ID." >&2; exit 2 ;;
esac
# Before the time is up, queue again. The same command then continues from its last finished phase.
trap 'scontrol requeue "${{SLURM_ARRAY_JOB_ID}}_${{SLURM_ARRAY_TASK_ID}}"' USR1
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" alkit fit "$@" &
wait $!
"""
