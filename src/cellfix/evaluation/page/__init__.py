"""The report: one HTML file. The modules here make its data, and those in web/ draw it."""
