"""Training: batches, optimisers, the schedule, the loop and checkpoints."""
