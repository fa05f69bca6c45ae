"""Intercurrent events, such as stopping treatment, and what an estimand does about them (ICH E9(R1))."""
