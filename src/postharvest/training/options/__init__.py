"""What users can set for each job, and the papers' studies. Light enough to load for --help."""
