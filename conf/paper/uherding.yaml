# Add to a paper preset: UHerding with a SimCLR encoder of full length.
strategy:
  class_path: uherding
  init_args:
    encoder:  # Assumed: as the ensemble paper pre-trains on Tiny ImageNet.
      {epochs: 700, min_steps: 0, batch_size: 64, optimizer: sgd, lr: 0.1, decay: cosine, min_area: 0.08}
