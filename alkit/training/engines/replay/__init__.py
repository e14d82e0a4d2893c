"""Training by CUDA graphs: a step is captured once, checked against eager steps, and then replayed."""
