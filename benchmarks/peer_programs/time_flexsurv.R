# Fit a parametric survival model with standard errors, and print a line of JSON: loglik, seconds.
# Usage: Rscript time_flexsurv.R DISTRIBUTION DATA.csv
suppressMessages(library(flexsurv))
arguments <- commandArgs(trailingOnly = TRUE)
d <- read.csv(arguments[2])
took <- system.time(fit <- flexsurvreg(Surv(time, status) ~ arm + age, data = d, dist = arguments[1]))
cat(jsonlite::toJSON(list(seconds = took[["elapsed"]], loglik = fit$loglik), auto_unbox = TRUE, digits = 4), "\n")
