"""The classes that `torch.distributed` gets for the backend "tutti"."""
