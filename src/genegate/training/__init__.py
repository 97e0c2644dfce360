"""The one training loop, which `train`, `resume` and `compare` all step."""
