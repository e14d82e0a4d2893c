"""The ways to run a phase: eagerly, under a Lightning Trainer, or replayed as CUDA graphs."""
