"""The value of information, from tables of draws: EVPI, EVPPI, EVSI and ENBS."""
