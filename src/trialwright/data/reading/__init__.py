"""From a table as people lay it out to the tidy one: subjects, times, endpoints, doses and baselines."""
