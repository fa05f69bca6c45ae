"""What is known of a decision's inputs: distributions, and the evidence of a scenario."""
