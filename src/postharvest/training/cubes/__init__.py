"""What the rot job's methods train on, and the steps that they share."""
