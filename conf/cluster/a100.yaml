# Add to any preset: DDP on A100s, with bf16, TF32 and synchronised batch norm.
trainer:
  strategy: ddp
  precision: bf16-mixed
  sync_batchnorm: true
model:
  tf32: true
