# Fits one case with R's mmrm, and prints a line of JSON: the last visit's difference, and the median seconds.
# Usage: Rscript mmrm.R CASE      The time is that of the fit and one contrast, without reading the file.
suppressMessages(library(mmrm))
table_of <- function(name) read.csv(file.path(Sys.getenv("TRIALWRIGHT_DATA"), name), stringsAsFactors = TRUE)
case <- switch(commandArgs(TRUE)[1],
  fev = list(
    repeats = 15, terms = c("ARMCDTRT", "ARMCDTRT:AVISITVIS4"),
    call = list(FEV1 ~ RACE + SEX + ARMCD * AVISIT + us(AVISIT | USUBJID), table_of("fev.csv"),
                method = "Kenward-Roger", vcov = "Kenward-Roger-Linear")
  ),
  bcva = list(
    repeats = 1, terms = c("ARMCDTRT", "ARMCDTRT:AVISITVIS10"),
    call = list(BCVA_CHG ~ (BCVA_BL + RACE + ARMCD) * AVISIT + us(AVISIT | USUBJID),
                transform(table_of("bcva.csv"), USUBJID = factor(USUBJID)))
  ),
  antidepressant = list(
    repeats = 15, terms = c("THERAPYDRUG", "THERAPYDRUG:VISIT7"),
    call = list(CHANGE ~ (BASVAL + THERAPY) * VISIT + us(VISIT | PATIENT),
                transform(table_of("antidepressant.csv"), PATIENT = factor(PATIENT), VISIT = factor(VISIT),
                          THERAPY = relevel(THERAPY, "PLACEBO")))
  )
)
work <- function() {
  fit <- do.call(mmrm, case$call)
  df_1d(fit, as.numeric(names(coef(fit)) %in% case$terms))
}
seconds <- replicate(case$repeats, sum(system.time(found <<- work())[1:2]))
cat(jsonlite::toJSON(list(seconds = median(seconds), estimate = found$est, se = found$se), auto_unbox = TRUE, digits = 6), "\n")
