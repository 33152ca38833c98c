"""The service itself: its status, health, metrics and specification."""

from __future__ import annotations

import importlib.metadata
from dataclasses import asdict
from pathlib import Path

import prometheus_client

from ...access import transfers
from ...environments import building
from ...submit import sign_in
from ..metrics import PoolMetrics
from ..request import Json, Reply, Request
from ..service import Service


def show(service: Service, request: Request) -> Json:
    service.follow_ssh_setting()
    site, packing = service.pool.site, building.in_progress() or transfers.in_progress()
    return {
        "version": importlib.metadata.version("jupyter-condor"),
        "headless": service.headless,
        "config": site.config,
        "ssh": site.ssh and site.ssh.host,
        "collectors": list(filter(None, site.collectors)),
        "personal": asdict(site.personal.status()) if site.personal else None,
        "refresh_interval": site.steady_interval,
        "starting": service.starter.progress,
        "start_error": service.starter.error,
        "sign_in": sign_in.addresses(),
        "packing": packing and {"step": packing[0], "done": packing[1]},
    }


def health(service: Service, request: Request) -> Json:
    problems = service.monitor.problems()
    return {
        "status": "degraded" if problems else "ok",
        "problems": [problem.to_dict() for problem in problems],
    }


def metrics(service: Service, request: Request) -> Reply:
    service.monitor.schedds()
    registry = prometheus_client.CollectorRegistry()
    registry.register(PoolMetrics(service.monitor))
    text = prometheus_client.generate_latest(registry) + prometheus_client.generate_latest()
    return Reply(text.decode(), content_type="text/plain; version=0.0.4; charset=utf-8")


def specification(service: Service, request: Request) -> Reply:
    text = (Path(__file__).parents[1] / "openapi.yaml").read_text()
    return Reply(text, content_type="application/yaml")
