"""The bootstrap itself: designs, draws, the runner, the ledger and the intervals. It knows no estimator."""
