"""What a diagram's simulation or exact solution found."""
