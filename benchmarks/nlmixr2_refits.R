# The R side of pk.py: export the data sets, and time nlmixr2's refits of resampled subjects.
#
#   Rscript nlmixr2_refits.R export CASE DATA.csv
#   Rscript nlmixr2_refits.R refit  CASE DATA.csv REPLICATES TIMINGS.csv [focei|saem] [ode|linear]
#
# The models are those in models/, written as nlmixr2 recommends: log parameters, mu-referenced.

# Data ----------------------------------------------------------------------------------------------------------------

# Doses and samples as one table in NONMEM's layout. At a tied time the dose comes first, unless told otherwise.
events <- function(doses, samples, dose_first = TRUE) {
  doses$EVID <- 1
  doses$DV <- NA
  samples$EVID <- 0
  samples[setdiff(names(doses), names(samples))] <- 0
  rows <- rbind(doses, samples)
  rows <- rows[order(rows$ID, rows$TIME, if (dose_first) -rows$EVID else rows$EVID), ]
  rows[intersect(c("ID", "TIME", "AMT", "RATE", "DV", "EVID", "WT"), names(rows))]
}

# Concentrations (ng/mL) during and after a one-hour infusion of `dose` mg, by the eigenvalues of the rate matrix.
infusion_curve <- function(times, dose, cl, q, v) {
  rates <- rbind(c(-(cl + sum(q)) / v[1], q / v[-1]), cbind(q / v[1], diag(-q / v[-1])))
  modes <- eigen(rates)
  weights <- modes$vectors[1, ] * solve(modes$vectors)[, 1] / modes$values
  infused_for <- function(t) drop(expm1(outer(pmax(t, 0), modes$values)) %*% weights)
  1000 * dose * (infused_for(times) - infused_for(times - 1)) / v[1]
}

data_sets <- list(
  theophylline = function() {
    study <- with(datasets::Theoph, data.frame(
      ID = as.integer(as.character(Subject)), TIME = Time, AMT = Dose * Wt, DV = conc, WT = Wt
    ))
    events(transform(study[!duplicated(study$ID), ], TIME = 0), transform(study, AMT = 0))
  },
  phenobarbital = function() nlmixr2data::pheno_sd[c("ID", "TIME", "AMT", "DV", "EVID", "WT", "APGR")],
  warfarin = function() {
    study <- subset(nlmixr2data::warfarin, dvid == "cp" & (evid == 1 | dv > 0))
    setNames(study, toupper(names(study)))[c("ID", "TIME", "AMT", "DV", "EVID", "WT")]
  },
  remifentanil = function() {
    study <- as.data.frame(nlme::Remifentanil)
    events(
      with(subset(study, Amt > 0), data.frame(ID, TIME = Time, AMT = Amt, RATE = Rate)),
      with(subset(study, !is.na(conc)), data.frame(ID, TIME = Time, DV = conc)),
      dose_first = FALSE
    )
  },
  # Simulated: 26 subjects, four dose levels, 20 samples each, variances of 0.09 and a proportional error of 10%.
  four_compartments = function() {
    set.seed(1)
    times <- c(0.25, 0.5, 1, 1.05, 1.1, 1.17, 1.25, 1.5, 2, 3, 4, 6, 8, 12, 24, 36, 48, 72, 120, 168)
    dose <- rep_len(c(40, 80, 160, 20), 26)
    samples <- lapply(seq_along(dose), function(id) {
      own <- exp(rnorm(4, sd = 0.3))
      conc <- infusion_curve(
        times, dose[id],
        cl = 10 * own[1], q = c(30 * own[2], 8, 2.5), v = c(5 * own[3], 12, 35, 150 * own[4])
      )
      data.frame(ID = id, TIME = times, DV = signif(conc * rnorm(length(times), 1, 0.1), 4))
    })
    events(data.frame(ID = seq_along(dose), TIME = 0, AMT = dose, RATE = dose), do.call(rbind, samples))
  },
  michaelis_menten = function() {
    subset(nlmixr2data::Bolus_1CPTMM, SD == 1 & EVID != 2, c(ID, TIME, AMT, DV, EVID))
  },
  binding = function() {
    set.seed(1)
    system <- eval(as.call(list(rxode2::rxode2, as.call(c(as.name("{"), models$binding$forms$ode)))))
    times <- c(0.25, 1, 2, 4, 7, 10, 14, 21, 28)
    do.call(rbind, lapply(1:24, function(id) {
      dose <- c(30, 100, 300)[(id - 1) %% 3 + 1]
      values <- c(c(cl = 0.2, v = 3, base = 5) * exp(rnorm(3, 0, 0.25)), kint = 0.5)
      rows <- data.frame(ID = id, TIME = c(0, times), AMT = c(dose, 0 * times), EVID = c(1, 0 * times))
      conc <- rxode2::rxSolve(system, values, rows, rtol = 1e-10, atol = 1e-14)$conc
      cbind(rows, DV = c(NA, signif(conc * (1 + rnorm(length(times), 0, 0.15)), 4)))
    }))
  }
)

export <- function(case, path) {
  rows <- data_sets[[case]]()
  rows$DV[rows$EVID == 1] <- NA
  write.csv(rows, path, row.names = FALSE, quote = FALSE, na = ".")
}

# Models --------------------------------------------------------------------------------------------------------------

# Each model has its starts, its individual parameters, its error, and one or two forms that give `conc`.
# `fastest` names the form that is timed. In nlmixr2est 5.0.2, linCmt() is level with the ODEs or a little ahead on
# theophylline, and at least twice as slow elsewhere. On warfarin it also stops at a much higher objective.
models <- list(
  theophylline = list(
    starts = expression(
      lka <- log(1.5), lcl <- log(2.7), lv <- log(31.5), add_sd <- 0.7,
      eta_ka ~ 0.6, eta_cl ~ 0.3, eta_v ~ 0.1
    ),
    individual = expression(ka <- exp(lka + eta_ka), cl <- exp(lcl + eta_cl), v <- exp(lv + eta_v)),
    forms = list(
      linear = expression(conc <- linCmt()),
      ode = expression(
        d/dt(depot) <- -ka * depot,
        d/dt(central) <- ka * depot - cl / v * central,
        conc <- central / v
      )
    ),
    fastest = "linear",
    error = expression(conc ~ add(add_sd))
  ),
  phenobarbital = list(
    starts = expression(
      lcl <- log(0.005), lv <- log(1), apgar_effect <- c(-0.99, 0.1), prop_sd <- 0.12,
      eta_cl ~ 0.04, eta_v ~ 0.04
    ),
    individual = expression(
      cl <- exp(lcl + eta_cl) * WT,
      v <- exp(lv + eta_v) * WT * (1 + apgar_effect * (APGR < 5))
    ),
    forms = list(
      linear = expression(conc <- linCmt()),
      ode = expression(d/dt(central) <- -cl / v * central, conc <- central / v)
    ),
    fastest = "ode",
    error = expression(conc ~ prop(prop_sd))
  ),
  warfarin = list(
    starts = expression(
      lka <- log(1), lcl <- log(0.13), lv <- log(8), llag <- log(0.8), add_sd <- 0.3, prop_sd <- 0.1,
      eta_ka ~ 0.5, eta_cl ~ 0.1, eta_v ~ 0.05
    ),
    individual = expression(
      ka <- exp(lka + eta_ka),
      cl <- exp(lcl + eta_cl) * (WT / 70)^0.75,
      v <- exp(lv + eta_v) * WT / 70
    ),
    forms = list(
      linear = expression(alag(depot) <- exp(llag), conc <- linCmt()),
      ode = expression(
        d/dt(depot) <- -ka * depot,
        d/dt(central) <- ka * depot - cl / v * central,
        alag(depot) <- exp(llag),
        conc <- central / v
      )
    ),
    fastest = "ode",
    error = expression(conc ~ add(add_sd) + prop(prop_sd) + combined2())
  ),
  remifentanil = list(
    starts = expression(
      lcl <- log(2.5), lv1 <- log(5), lq2 <- log(1.7), lv2 <- log(9), lq3 <- log(0.08), lv3 <- log(5), prop_sd <- 0.2,
      eta_cl ~ 0.1, eta_v1 ~ 0.1, eta_q2 ~ 0.1, eta_v2 ~ 0.1
    ),
    individual = expression(
      cl <- exp(lcl + eta_cl), v1 <- exp(lv1 + eta_v1),
      q2 <- exp(lq2 + eta_q2), v2 <- exp(lv2 + eta_v2),
      q3 <- exp(lq3), v3 <- exp(lv3)
    ),
    forms = list(
      linear = expression(conc <- linCmt()),
      ode = expression(
        to2 <- q2 * (central / v1 - tissue2 / v2),
        to3 <- q3 * (central / v1 - tissue3 / v3),
        d/dt(central) <- -cl / v1 * central - to2 - to3,
        d/dt(tissue2) <- to2,
        d/dt(tissue3) <- to3,
        conc <- central / v1
      )
    ),
    fastest = "ode",
    error = expression(conc ~ prop(prop_sd))
  ),
  four_compartments = list(
    starts = expression(
      lcl <- log(9), lv1 <- log(6), lq2 <- log(25), lv2 <- log(10),
      lq3 <- log(7), lv3 <- log(30), lq4 <- log(2), lv4 <- log(120), prop_sd <- 0.15,
      eta_cl ~ 0.1, eta_v1 ~ 0.1, eta_q2 ~ 0.1, eta_v4 ~ 0.1
    ),
    individual = expression(
      cl <- exp(lcl + eta_cl), v1 <- exp(lv1 + eta_v1),
      q2 <- exp(lq2 + eta_q2), v2 <- exp(lv2),
      q3 <- exp(lq3), v3 <- exp(lv3),
      q4 <- exp(lq4), v4 <- exp(lv4 + eta_v4)
    ),
    # linCmt() stops at three compartments.
    forms = list(
      ode = expression(
        to2 <- q2 * (central / v1 - tissue2 / v2),
        to3 <- q3 * (central / v1 - tissue3 / v3),
        to4 <- q4 * (central / v1 - tissue4 / v4),
        d/dt(central) <- -cl / v1 * central - to2 - to3 - to4,
        d/dt(tissue2) <- to2,
        d/dt(tissue3) <- to3,
        d/dt(tissue4) <- to4,
        conc <- 1000 * central / v1
      )
    ),
    fastest = "ode",
    error = expression(conc ~ prop(prop_sd))
  ),
  michaelis_menten = list(
    starts = expression(
      lvm <- log(1100), lkm <- log(300), lv <- log(60), prop_sd <- 0.3,
      eta_vm ~ 0.15, eta_km ~ 0.15, eta_v ~ 0.15
    ),
    individual = expression(vm <- exp(lvm + eta_vm), km <- exp(lkm + eta_km), v <- exp(lv + eta_v)),
    forms = list(ode = expression(conc <- central / v, d/dt(central) <- -vm * conc / (km + conc))),
    fastest = "ode",
    error = expression(conc ~ prop(prop_sd))
  ),
  binding = list(
    starts = expression(
      lcl <- log(0.25), lv <- log(3.5), lbase <- log(4), lkint <- log(0.4), prop_sd <- 0.2,
      eta_cl ~ 0.1, eta_v ~ 0.1, eta_base ~ 0.1
    ),
    individual = expression(
      cl <- exp(lcl + eta_cl), v <- exp(lv + eta_v), base <- exp(lbase + eta_base), kint <- exp(lkint)
    ),
    forms = list(ode = expression(
      binding <- 100 * central / v * target - bound,
      d/dt(central) <- -cl / v * central - binding * v,
      d/dt(target) <- 0.2 * (base - target) - binding,
      d/dt(bound) <- binding - kint * bound,
      target(0) <- base,
      conc <- central / v
    )),
    fastest = "ode",
    error = expression(conc ~ prop(prop_sd))
  )
)

model_function <- function(parts, form) {
  block <- function(...) as.call(c(as.name("{"), ...))
  equations <- block(parts$individual, parts$forms[[form]], parts$error)
  as.function(list(block(call("ini", block(parts$starts)), call("model", equations))), envir = globalenv())
}

# Timing --------------------------------------------------------------------------------------------------------------

fit <- function(model, rows, method, ...) {
  settings <- switch(method, focei = nlmixr2est::foceiControl, saem = nlmixr2est::saemControl)
  # SAEM cannot be told to skip the covariance, but Fisher's information comes with its iterations.
  control <- settings(covMethod = if (method == "saem") "fim" else "", calcTables = FALSE, compress = FALSE, print = 0, ...)
  suppressMessages(suppressWarnings(nlmixr2est::nlmixr2(model, rows, est = method, control = control)))
}

resample <- function(rows, seed) {
  set.seed(seed)
  drawn <- sample(split(rows, rows$ID), replace = TRUE)
  do.call(rbind, unname(Map(function(subject, id) transform(subject, ID = id), drawn, seq_along(drawn))))
}

refit <- function(case, path, replicates, timings_path, method = "focei", form = models[[case]]$fastest) {
  suppressPackageStartupMessages(library(nlmixr2est))
  rxode2::setRxThreads(1)
  data.table::setDTthreads(1)
  rows <- read.csv(path, na.strings = ".")
  original <- fit(model_function(models[[case]], match.arg(form, names(models[[case]]$forms))), rows, method)
  at_estimates <- original$finalUi
  # An untimed evaluation, so that whatever a refit needs is already compiled and loaded.
  if (method == "focei") fit(at_estimates, rows, method, maxOuterIterations = 0) else fit(at_estimates, rows, method)
  timings <- lapply(seq_len(as.integer(replicates)), function(seed) {
    drawn <- resample(rows, seed)
    time <- system.time(again <- fit(at_estimates, drawn, method))
    data.frame(
      version = format(packageVersion("nlmixr2est")), form = form, original_ofv = original$objf,
      cpu_seconds = time[["user.self"]] + time[["sys.self"]]
    )
  })
  write.csv(do.call(rbind, timings), timings_path, row.names = FALSE)
}

if (sys.nframe() == 0) {
  arguments <- commandArgs(trailingOnly = TRUE)
  action <- switch(match.arg(arguments[1], c("export", "refit")), export = export, refit = refit)
  do.call(action, as.list(arguments[-1]))
}
