"""Running a sweep's jobs side by side, each in a process of its own, so that no crash takes another with it."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue


def gpus() -> list[str]:
    import torch

    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count()
    return listed.split(",")[:count] if listed else [str(number) for number in range(count)]


def run_all(commands: dict[Path, list[str]], workers: int) -> Iterator[tuple[Path, str | None]]:
    """Run `alkit fit` for each log file, and yield each as it ends, with why it failed. Workers take GPUs in turn."""
    free: SimpleQueue[str | None] = SimpleQueue()
    devices, running, stopped = gpus(), set[subprocess.Popen[bytes]](), threading.Event()
    for number in range(workers):
        free.put(devices[number % len(devices)] if devices else None)

    def work(log: Path) -> str | None:
        device = free.get()
        # The number of threads stays, because a CPU's sums depend on it. Idle ones must then not spin.
        env = {"OMP_WAIT_POLICY": "passive", **os.environ, **({"CUDA_VISIBLE_DEVICES": device} if device else {})}
        env = {name: value for name, value in env.items() if name != "SLURM_NTASKS"}
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as file:
            command = [sys.executable, "-P", "-m", __name__, *commands[log]]
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, stderr=file, env=env) as process:
                running.add(process)
                if stopped.is_set():
                    process.kill()
                status = process.wait()
        running.discard(process)
        free.put(device)
        return _reason(status, log) if status else None

    with ThreadPoolExecutor(workers) as threads:
        logs = {threads.submit(work, log): log for log in commands}
        try:
            yield from ((logs[future], future.result()) for future in as_completed(logs))
        finally:
            stopped.set()
            threads.shutdown(wait=False, cancel_futures=True)
            for process in list(running):
                process.kill()


def _reason(status: int, log: Path) -> str:
    if status < 0:
        return f"it was ended by signal {-status}, as when memory runs out"
    lines = log.read_text(errors="replace").strip().splitlines() or [f"exit status {status}"]
    return lines[-1].removeprefix("error: ")


def _end_with_parent() -> None:
    """The pipe closes when the sweep is killed. An orphan would keep its run folder locked."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    from alkit.cli import main

    threading.Thread(target=_end_with_parent, daemon=True).start()
    sys.exit(main(["fit", *sys.argv[1:]]))
