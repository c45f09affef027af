"""The papers' networks, as plain PyTorch modules."""
