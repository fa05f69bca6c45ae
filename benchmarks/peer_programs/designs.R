# CPU seconds for one replicate: Rscript designs.R mcpmod|looks TRIALS.csv
# The file has several simulated trials, told apart by the column `trial`. Reading it is not timed.
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[2])

if (arguments[1] == "mcpmod") {
  suppressMessages(library(DoseFinding))
  shapes <- Mods(linear = NULL, emax = c(10, 50), exponential = 80, doses = sort(unique(rows$dose)), direction = "decreasing")
  analyse <- function(trial) {
    result <- suppressMessages(MCPMod(dose, DV, trial, shapes, selModel = "aveAIC", Delta = 2))
    max(result$MCTtest$tStat)
  }
} else {
  suppressMessages(library(mmrm))
  rows$baseline <- ave(rows$DV, rows$trial, rows$ID, FUN = function(scores) scores[1])
  rows <- transform(subset(rows, TIME > 0), ID = factor(ID), visit = factor(TIME), active = as.numeric(dose > 0))
  analyse <- function(trial) {
    for (date in c(26, 37, Inf)) {
      known <- droplevels(subset(trial, enrolled + TIME <= date))
      fit <- mmrm(DV ~ 0 + visit + baseline:visit + active:visit + us(visit | ID), known)
    }
    last <- "visit12:active"
    coef(fit)[last] / sqrt(vcov(fit)[last, last])
  }
}

trials <- split(rows, rows$trial)
invisible(analyse(trials[[1]]))
used <- system.time(statistics <- sapply(trials, analyse))
cat(sprintf('{"seconds": %g, "statistic": %.8f}\n', sum(used[1:2]) / length(trials), statistics[1]))
