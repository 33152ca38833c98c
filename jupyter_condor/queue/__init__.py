"""Pools, schedds and jobs: submitting, watching, acting and reading output."""
