"""Power, sample size and enrolment."""
