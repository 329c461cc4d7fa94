# shellcheck shell=bash
# Packages: r-base-core
Rscript - <<'END'
print(coef(lm(dist ~ speed, cars)))
print(unlist(parallel::mclapply(1:2, sqrt)))
print(c(parallel::detectCores(), getOption("papersize")))
png("plot.png"); plot(cars); invisible(dev.off())
END
sha256sum plot.png
