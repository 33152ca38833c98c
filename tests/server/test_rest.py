import inspect
import os
import re
from pathlib import Path

import openapi_spec_validator
import psutil
import pytest
import websocket
import yaml

from jupyter_condor.server import handlers, resources, routes
from jupyter_condor.server import request as limits
from support import NEVER_STARTS, Server, cli, eventually, gated, spec

AP1 = "schedds/ap1@localhost"
READ_ONLY = """
from jupyter_server.auth import Authorizer

class ByHeader(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        denied = handler.request.headers.get("X-Deny")
        return resource != "condor" or action != denied

c.ServerApp.authorizer_class = ByHeader
"""


@pytest.fixture(scope="module")
def running(personal, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (folder / "config.py").write_text(READ_ONLY)
    options = {"base": "/user/a%20b/", "env": {"JUPYTER_CONDOR_LOG": "debug"}}
    with Server("jupyter_server", folder, "--config=config.py", **options) as server:
        yield server
    assert "Traceback" not in server.log.read_text()


@pytest.fixture
def server(running, pool):
    return running


def submit(server, description, **more):
    body = {"description": description, "cwd": os.getcwd(), **more}
    status, reply = server.api(f"{AP1}/jobs", "POST", body)
    assert status == 201, reply
    return [each.partition("#")[2] for each in reply["jobs"]]


def act(server, action, jobs, **more):
    return server.api(f"{AP1}/actions", "POST", {"action": action, "jobs": jobs, **more})[1][
        "results"
    ]


def every_route():
    for path, methods in (routes.ROUTES | routes.KERNEL_ROUTES).items():
        for method in methods:
            yield re.sub("{.*?}", "1.0", path).lstrip("/"), method


def test_routes_and_spec_agree(server):
    served = yaml.safe_load(server.get("openapi.yaml"))
    openapi_spec_validator.validate(served)
    offered = routes.ROUTES | routes.KERNEL_ROUTES
    described = {
        (path, method.upper()) for path, item in spec()["paths"].items() for method in item
    }
    assert described == {(p, m) for p in offered for m in offered[p]} | {(handlers.STREAM, "GET")}
    routed = {function for methods in offered.values() for function in methods.values()}
    assert routed == {
        function
        for _, module in inspect.getmembers(resources, inspect.ismodule)
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
    }


@pytest.mark.parametrize(("route", "method"), list(every_route()))
def test_each_route_needs_a_sign_in_and_its_own_permission(running, route, method):
    body = {} if method == "POST" else None
    needed, other = ("read", "write") if method == "GET" else ("write", "read")
    assert running.api(route, method, body, token=False)[0] == 403
    assert running.api(route, method, body, {"X-Deny": needed})[0] == 403
    # There is no credential to forward here.
    allowed = (401,) if route == "credentials/forward" else (200, 202, 400, 404, 409)
    assert running.api(route, method, body, {"X-Deny": other})[0] in allowed


def test_cookies_need_the_xsrf_token_and_our_origin(server):
    server.get("status")
    cookie = "; ".join(each.partition(";")[0] for each in server.headers.get_all("Set-Cookie"))
    assert server.api("status", headers={"Cookie": cookie}, token=False)[0] == 200
    assert (
        "xsrf"
        in server.api("jobs", "POST", {}, {"Cookie": cookie}, token=False)[1]["message"].lower()
    )
    signed = {"Cookie": f"{cookie}; _xsrf=abc", "X-XSRFToken": "abc"}
    assert server.api("jobs", "POST", {}, signed, token=False)[0] == 400
    foreign = {"Origin": "http://elsewhere.example"}
    assert server.api("jobs", "POST", {}, signed | foreign, token=False)[0] in (403, 404)
    with server.stream(header={"Cookie": cookie}) as messages:
        assert next(messages)["type"] == "schedds"
    denied = {"Authorization": f"token {server.token}", "X-Deny": "read"}
    for options in (
        {"header": {}},
        {"header": denied},
        {"header": {"Cookie": cookie}, "origin": foreign["Origin"]},
    ):
        with (
            pytest.raises(websocket.WebSocketBadStatusException, match="403"),
            server.stream(**options),
        ):
            pass


def test_a_job_from_submit_to_history(server):
    (job,) = submit(server, gated("printf 'grün'"), name="mine")
    output = f"{AP1}/jobs/{job}/output/stdout"
    eventually(lambda: server.get(output)["text"])
    first = server.get(f"{output}?limit=4&offset=-6")
    assert (first["text"], first["done"]) == ("grü", False)
    assert act(server, "edit", [job], changes={"priority": 3})[0]["ok"]
    assert server.get(f"{AP1}/jobs/{job}")["ad"]["JobPrio"] == 3
    Path("gate").touch()
    eventually(lambda: server.get(f"{output}?offset=4")["done"])
    assert server.get(f"{output}?offset=4")["text"] == "ndone\n"
    assert "exit code 0" in eventually(
        lambda: (
            (e := server.get(f"{AP1}/jobs/{job}/explanation"))["code"] == "completed"
            and e["summary"]
        )
    )
    eventually(lambda: server.get("history?limit=1")["jobs"][0]["name"] == "mine")
    assert server.get("slots")["slots"]


def test_half_a_character_waits_for_the_next_part(server, pool):
    job = pool.submit({"executable": "/bin/echo", "arguments": ["abcé"]}).wait(60)[0]
    part = server.get(f"{AP1}/jobs/{job.id.local}/output/stdout?limit=4")
    assert (part["text"], part["next_offset"], part["done"]) == ("abc", 3, False)


def test_filter_sort_and_page(server):
    keys = NEVER_STARTS | {"arguments": "$(word)", "request_memory": "$(memory)"}
    items = [{"word": w, "memory": m} for w, m in (("Pear", 30), ("fig", 10), ("pea", 20))]
    jobs = submit(server, keys, items=items)
    assert [each["ok"] for each in act(server, "hold", [jobs[1], "99999.0"])] == [True, False]

    def words(query):
        return [row["arguments"] for row in server.get(f"jobs?{query}")["jobs"]]

    assert words("") == ["Pear", "fig", "pea"]
    assert words("sort=-request_memory") == ["Pear", "pea", "fig"]
    assert words("sort=request_memory&offset=1&limit=1") == ["pea"]
    assert words("q=PEA&schedd=ap1") == words("status=idle") == ["Pear", "pea"]
    assert words(f"q={jobs[1]}") == words("constraint=RequestMemory%3D%3D10") == ["fig"]
    page = server.get("jobs?limit=1")
    assert (page["total"], page["counts"]["idle"], page["counts"]["held"]) == (3, 2, 1)
    batch = server.get("batches")["batches"][0]
    assert (batch["state"], batch["total"], batch["counts"]["held"]) == ("held", 3, 1)
    act(server, "remove", [str(batch["cluster"])])
    assert words("") == []
    assert words(f"finished=true&cluster={batch['cluster']}") == ["Pear", "fig", "pea"]


def test_a_repeated_submit_makes_one_cluster(server, pool):
    body, key = {"description": NEVER_STARTS | {"queue": 2}}, {"Idempotency-Key": "once"}
    first = server.api("jobs", "POST", body, key)
    assert server.api("jobs", "POST", body, key) == first
    assert server.api("jobs", "POST", body | {"name": "other"}, key)[0] == 409
    assert list(map(str, pool.jobs().ids)) == first[1]["jobs"]


@pytest.mark.parametrize(
    ("route", "body", "status", "named"),
    [
        ("jobs?constraint=((", None, 400, "constraint"),
        ("jobs?limit=-1", None, 400, "`limit`"),
        ("jobs?offset=x", None, 400, "`offset`"),
        ("jobs?sort=colour", None, 400, "colour"),
        ("jobs?status=sleepy", None, 400, "sleepy"),
        ("jobs?all_users=maybe", None, 400, "`all_users`"),
        ("jobs?schedd=nope", None, 404, "nope"),
        ("jobs?q=%ff", None, 400, "q"),
        (f"{AP1}/jobs/abc", None, 400, "'abc'"),
        (f"{AP1}/jobs/99999.0", None, 404, "99999.0"),
        (f"{AP1}/jobs/1.0/output/stdin", None, 404, "stdin"),
        ("jobs", b"{", 400, "not JSON"),
        ("jobs", b"[" * 100_000, 400, "not JSON"),
        ("jobs", [], 400, "not a JSON object"),
        ("jobs", {}, 400, "`description`"),
        ("jobs", {"description": "/etc/passwd"}, 400, "no queue statement"),
        ("jobs", {"description": NEVER_STARTS, "itmes": []}, 400, "itmes"),
        ("jobs", {"description": NEVER_STARTS, "items": 3}, 400, "`items`"),
        ("jobs", {"description": NEVER_STARTS, "cwd": "no\0pe"}, 400, "folder"),
        ("jobs", {"description": NEVER_STARTS, "name": "a\nb"}, 400, "line break"),
        ("jobs", {"file": "nope.sub"}, 400, "nope.sub"),
        (
            "jobs",
            {"description": NEVER_STARTS, "items": [1] * (limits.MAX_ENTRIES + 1)},
            413,
            "`items`",
        ),
        ("jobs", b" " * (limits.MAX_BODY_BYTES + 1), 413, "16 MB"),
        (f"{AP1}/actions", {"action": "tickle", "jobs": ["1.0"]}, 400, "tickle"),
        (f"{AP1}/actions", {"action": "hold", "jobs": [None]}, 400, "not a job id"),
        (f"{AP1}/actions", {"action": "hold", "jobs": ["ap2#1.0"]}, 400, "ap2"),
        ("profiles", {"name": "k", "memory": "lots"}, 400, "lots"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named(running, route, body, status, named):
    got, error = running.api(route, "GET" if body is None else "POST", body)
    assert (got, named in error["message"]) == (status, True), error


def test_a_huge_output_costs_no_memory(server, pool):
    job = pool.submit({"executable": "/bin/true", "output": "out"}).wait(60)[0]
    route = f"{AP1}/jobs/{job.id.local}/output/stdout"
    server.get(route)
    before = psutil.Process(server.process.pid).memory_info().rss
    with open("out", "wb") as file:
        file.seek(5 << 30)
        file.write(b"the end")
    assert server.get(f"{route}?offset=-7")["text"] == "the end"
    assert server.get(route)["next_offset"] == limits.MAX_OUTPUT_BYTES
    assert psutil.Process(server.process.pid).memory_info().rss - before < 100 << 20


def test_profiles_and_kernels(server, pool):
    assert server.api("profiles", "POST", {"name": "rest", "image": "none", "cpus": 2})[0] == 201
    assert "rest" in [each["name"] for each in server.get("profiles")["profiles"]]
    started = server.request("api/kernels", "POST", {"name": "rest"})[1]
    (kernel,) = eventually(lambda: [k for k in server.get("kernels")["kernels"] if k["slot"]])
    assert (kernel["id"], kernel["slot"]["cpus"]) == (started["id"], 2)
    assert server.api(f"kernels/{kernel['id']}", "DELETE")[0] == 204
    assert len(pool.jobs()) == 0
    assert server.api("profiles/rest", "DELETE")[0] == 204


def test_the_debug_log_shows_each_call_once(server):
    before = len(server.log.read_text())
    server.get("history?constraint=OnlyHere")  # The server also reads the history by itself.
    assert len(re.findall(r"history.*OnlyHere.* in \d+ ms", server.log.read_text()[before:])) == 1


def test_an_unknown_route_or_method_is_named(server):
    status, error = server.request("condor/api/v1/jbos")
    assert (status, error["code"], "jbos" in error["message"]) == (404, "not_found", True)
    status, error = server.request("condor/api/v1/jobs", "DELETE")
    assert (status, "GET and POST" in error["message"]) == (405, True)


def test_the_server_never_loads_the_bindings(server):
    server.get("jobs")
    assert not any("htcondor2" in m.path for m in psutil.Process(server.process.pid).memory_maps())


def test_the_forms_preview_and_its_code_mean_what_it_submits(server, pool):
    form = {"executable": "echo", "arguments": "'a b' $(item)", "items": "x\n$(y)", "name": "form"}
    body = {"form": form, "cwd": os.getcwd()}
    shown = server.api("preview", "POST", body)[1]
    assert (shown["jobs"], shown["fit"]["slots"], len(pool.jobs())) == (2, 1, 0)
    assert "request_memory = 1GB" in shown["description"]
    from_code = {}
    exec(shown["code"], from_code)
    from_form = pool.select(*server.api("jobs", "POST", body)[1]["jobs"])
    for jobs in (from_code["jobs"], from_form):
        assert [job.stdout() for job in jobs.wait(60)] == ["a b x\n", "a b $(y)\n"]
    huge = server.api("preview", "POST", {"form": form | {"memory": "900GB"}})[1]["fit"]
    assert "No slot could run it" in huge["text"]
    events = server.get(f"{AP1}/jobs/{from_form.ids[0].local}/timeline")["events"]
    assert [what for _, what, _ in events] == ["Submitted", "Started", "Ended"]
    assert "return value 0" in cli("timeline", from_form.ids[0]).stdout


def test_pipelines(server, pool):
    with pool.pipeline("a b") as steps:
        steps.call(sum, steps.map(abs, [1], requirements="false"))
    route = "pipelines/a%20b"
    (listed,) = server.get("pipelines")["pipelines"]
    assert [each["earlier"] for each in listed["steps"]] == [[], ["abs"]]
    assert server.get("runs/a%20b%2Fsum")["pipeline"] == "a b"
    assert server.api(f"{route}/cancel", "POST", {})[1]["state"] == "cancelled"
    assert server.api(f"{route}/retry", "POST", {})[1]["state"] == "active"
    assert server.api(route, "DELETE") == (200, {"warnings": []})
    assert server.api(route)[0] == server.api(route, "DELETE")[0] == 404
    eventually(lambda: not pool.jobs())


def test_runs(server, pool):
    run = pool.map(lambda x: 1 / (x or os.path.exists("fixed")), [0, 1], name="a/b c", hold=True)
    route = "runs/a%2Fb%20c"
    assert [each["state"] for each in server.get("runs")["runs"]] == ["held"]
    assert server.api(f"{route}/cancel", "POST", {})[1]["counts"] == {"removed": 2}
    assert server.api(f"{route}/retry", "POST", {"changes": {"max_running": "x"}})[0] == 400
    server.api(f"{route}/retry", "POST", {"changes": {"hold": False}})
    assert run.results("skip") == [1]
    assert server.get(route)["failures"][0]["indices"] == [0]
    assert server.api(route, "DELETE") == (200, {"warnings": []})
    assert server.api(route)[0] == 404
