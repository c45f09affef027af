"""The parts of the `blend` method."""
