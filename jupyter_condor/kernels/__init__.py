"""Jupyter kernels that run in HTCondor slots."""
