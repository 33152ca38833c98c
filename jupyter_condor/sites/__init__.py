"""Site profiles: what a site's jobs must say and may ask for. They are data, and ask no daemon."""
