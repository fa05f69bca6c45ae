"""The comparison of a real trial's arms."""
