"""Error statistics, plots and the HTML report."""
