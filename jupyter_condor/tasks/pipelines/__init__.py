"""Pipelines: runs that depend on each other, as one DAG for DAGMan."""
