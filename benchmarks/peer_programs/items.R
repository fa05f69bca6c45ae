# Fit the graded response model with mirt and print a line of JSON: seconds (the median of five fits) and loglik.
# Usage: Rscript items.R science_items.csv
items <- read.csv(commandArgs(trailingOnly = TRUE)[1])[c("Comfort", "Work", "Future", "Benefit")]
fit <- function() mirt::mirt(items, 1, itemtype = "graded", verbose = FALSE)
loglik <- mirt::extract.mirt(fit(), "logLik")
seconds <- median(replicate(5, system.time(fit())[["elapsed"]]))
cat(jsonlite::toJSON(list(seconds = seconds, loglik = loglik), auto_unbox = TRUE, digits = 4), "\n")
