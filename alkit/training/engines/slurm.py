"""Telling a task that srun started from a process that only runs inside an allocation.

Lightning takes any allocation for srun's work, and then waits for ranks that nobody has started.
"""

import os

from lightning.fabric.plugins.environments import SLURMEnvironment

_SPECIAL_STEPS = 0xFFFFFFF0
"""From here on, a step's id stands for the batch script or for salloc's shell."""


def in_allocation() -> bool:
    return "SLURM_JOB_ID" in os.environ or "SLURM_NTASKS" in os.environ


def srun_tasks() -> int:
    """How many copies of this process srun started; 0 if it started none."""
    env = os.environ
    in_step = "SLURM_STEP_NUM_TASKS" in env or "SLURM_STEP_ID" in env
    # Under `srun --pty bash` the other tasks run shells, not this command.
    typed = "SLURM_PTY_PORT" in env and os.isatty(0)
    if not in_step or typed or int(env.get("SLURM_STEP_ID", "0")) >= _SPECIAL_STEPS:
        return 0
    return int(env.get("SLURM_STEP_NUM_TASKS") or env.get("SLURM_NTASKS", "1"))


class SrunTasks(SLURMEnvironment):
    """The tasks of one srun. It goes by the step's size, since the allocation may be larger."""

    def __init__(self) -> None:
        super().__init__(auto_requeue=False)

    def world_size(self) -> int:
        return srun_tasks()

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        nodes = int(os.environ.get("SLURM_STEP_NUM_NODES") or os.environ.get("SLURM_NNODES", str(num_nodes)))
        if (nodes, srun_tasks()) != (num_nodes, num_nodes * num_devices):
            raise ValueError(
                f"srun started {srun_tasks()} tasks on {nodes} node(s), but trainer.devices is {num_devices} and "
                f"trainer.num_nodes {num_nodes}. Change those, or use: srun --nodes {num_nodes} --ntasks-per-node "
                f"{num_devices}"
            )

    @staticmethod
    def _validate_srun_variables() -> None:
        """Lightning would refuse `srun --ntasks`."""
