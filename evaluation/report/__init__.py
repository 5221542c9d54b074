"""From attempts to advice: statistics, charts and the page."""
