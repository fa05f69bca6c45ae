# Writes from_r.json, the values of R's mmrm and emmeans that the tests expect.
# Usage: Rscript from_r.R FOLDER      The folder holds the tables of conftest.py, as blues.csv and chicks.csv.
suppressMessages({ library(mmrm); library(emmeans) })
emm_options(msg.interaction = FALSE)
table_of <- function(name) read.csv(file.path(commandArgs(TRUE)[1], name), stringsAsFactors = TRUE)
blues <- table_of("blues.csv")
blues <- transform(subset(blues, month > 0), id = factor(id), month = factor(month), treatment = relevel(treatment, "TAU"))
chicks <- transform(subset(table_of("chicks.csv"), day > 0), id = factor(id), day = factor(day), diet = factor(diet))

methods <- list(
  satterthwaite = list(method = "Satterthwaite"),
  "kenward-roger" = list(method = "Kenward-Roger", vcov = "Kenward-Roger-Linear"),
  sandwich = list(method = "Satterthwaite", vcov = "Empirical-Bias-Reduced")
)
fitted <- function(text, data, df = "satterthwaite") {
  do.call(mmrm, c(list(as.formula(text), data), methods[[df]], list(optimizer = "BFGS", optimizer_control = list(reltol = 1e-14, maxit = 5000))))
}
numbers <- function(grid, ...) {
  rows <- as.data.frame(summary(grid, ...))
  list(estimate = rows[[which(names(rows) == "SE") - 1]], se = rows$SE, df = rows$df)
}
differences <- function(means) contrast(means, "trt.vs.ctrl", adjust = "none")
joint <- function(fit, grid) with(df_md(fit, grid@linfct), list(F = f_stat, df = denom_df, p_value = p_val))

found <- list()
structures <- c(us = "unstructured", toep = "toeplitz", ar1 = "ar1", cs = "compound-symmetry", ad = "antedependence")
structures <- c(structures, setNames(paste0("heterogeneous-", structures[-1]), paste0(names(structures)[-1], "h")))
terms <- "bdi ~ before + drug + length + treatment * month +"
for (short in names(structures)) for (by in c("", "treatment / ")) for (df in names(methods)) {
  fit <- fitted(sprintf("%s %s(month | %sid)", terms, short, by), blues, df)
  last <- differences(emmeans(fit, ~treatment, at = list(month = "8")))
  key <- paste(structures[[short]], if (by == "") "shared" else "by-arm", df)
  found$covariances[[key]] <- c(unlist(numbers(last)), deviance = deviance(fit), aic = AIC(fit))
}

fit <- fitted(paste(terms, "us(month | id)"), blues, "kenward-roger")
found$equal <- numbers(emmeans(fit, ~ month * treatment))
found$observed <- numbers(emmeans(fit, ~ month * treatment, weights = "proportional"))
found$matrix <- unname(VarCorr(fit))

fit <- fitted("bdi ~ before + drug + length * treatment * month + us(month | id)", blues, "kenward-roger")
within <- differences(emmeans(fit, ~ treatment | length, at = list(month = "8")))
found$subgroups <- list(within = numbers(within), interaction = joint(fit, pairs(update(within, by = NULL))))

for (df in names(methods)) {
  fit <- fitted("weight ~ hatched + diet * day + us(day | id)", chicks, df)
  means <- emmeans(fit, ~diet, at = list(day = "21"))
  set.seed(1)
  dunnett <- summary(contrast(means, "trt.vs.ctrl"), adjust = "mvt", infer = TRUE)
  doses <- c(0, 10, 20, 40) - 17.5
  growth <- contrast(emmeans(fit, ~ diet * day, at = list(day = c("6", "21"))), list(a = c(1, 0, -1, 0, -1, 0, 1, 0)))
  found$chicks[[df]] <- list(
    last = numbers(differences(means)), together = joint(fit, differences(means)),
    dunnett = list(p_value = dunnett$p.value, lower = dunnett$lower.CL),
    trend = numbers(contrast(means, list(a = doses / sum(doses^2)))), growth = numbers(growth),
    average = numbers(differences(emmeans(fit, ~diet)))
  )
}
found$versions <- sapply(c("mmrm", "emmeans"), function(name) format(packageVersion(name)))
lines <- function(x) paste0(" ", sprintf('"%s": ', names(x)), sapply(x, jsonlite::toJSON, auto_unbox = TRUE, digits = I(8)), collapse = ",\n")
writeLines(c("{", lines(c(found$covariances, found$chicks, found[!names(found) %in% c("covariances", "chicks")])), "}"), "from_r.json")
