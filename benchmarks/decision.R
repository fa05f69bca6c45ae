# EVPPI by mgcv's tensor-product GAM, with the formula that the voi package uses by default.
# Rscript decision.R DRAWS.csv REPEATS; the columns are `gain` and the inputs. Prints the EVPPI and the least CPU time.
suppressPackageStartupMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
draws <- read.csv(arguments[1])
inputs <- setdiff(names(draws), "gain")
knots <- if (length(inputs) >= 4) ", k = 4" else ""
model <- as.formula(paste0("gain ~ te(", paste(inputs, collapse = ", "), ", bs = 'cr'", knots, ")"))
seconds <- Inf
for (run in seq_len(as.integer(arguments[2]))) {
  took <- system.time(expected <- fitted(gam(model, data = draws)))
  seconds <- min(seconds, took[["user.self"]] + took[["sys.self"]])
}
cat(mean(pmax(expected, 0)) - max(mean(expected), 0), seconds, "\n")
