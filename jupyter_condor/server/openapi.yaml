openapi: 3.1.0
info:
  title: jupyter-condor
  version: "1"
  description: >-
    This API manages HTCondor jobs through a Jupyter server or the headless daemon. Every route needs the server's
    token or cookie. Jupyter's Authorizer sees the resource `condor`, with `read` for GET and the
    stream, and `write` for the rest. The daemon does not have /kernels, /saved-variables,
    /profiles and /room. No GET changes a job, except that reading the output of a completed spooled job
    fetches its results.
servers:
  - url: /condor/api/v1
    description: This path is under the server's base URL
security:
  - token: []

paths:
  /status:
    get:
      summary: Get the status of the service and its pool
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: &error {$ref: "#/components/responses/Error"}
  /health:
    get:
      summary: Check that the service runs, and get the known problems. No schedd is queried.
      responses:
        "200":
          description: The service is running
          content:
            application/json:
              schema:
                type: object
                required: [status, problems]
                properties:
                  status: {enum: [ok, degraded]}
                  problems: &problems {type: array, items: {$ref: "#/components/schemas/Problem"}}
        default: *error
  /metrics:
    get:
      summary: Get the Prometheus metrics
      responses:
        "200": {description: The metrics, content: {text/plain: {schema: {type: string}}}}
        default: *error
  /openapi.yaml:
    get:
      summary: Get this specification
      responses:
        "200": {description: This file, content: {application/yaml: {}}}
        default: *error
  /schedds:
    get:
      summary: List the schedds with their health
      parameters: [&refresh {$ref: "#/components/parameters/refresh"}]
      responses:
        "200":
          description: The schedds
          content: {application/json: {schema: {$ref: "#/components/schemas/Schedds"}}}
        default: *error
  /slots:
    get:
      summary: List the pool's slots with their free resources
      parameters: [*refresh]
      responses:
        "200":
          description: The slots
          content:
            application/json:
              schema:
                type: object
                required: [slots]
                properties:
                  slots: {type: array, items: {$ref: "#/components/schemas/Slot"}}
        default: *error
  /ssh:
    get:
      summary: Get the state of the ssh login to the access point. This needs no network.
      responses:
        "200": &login
          description: The state of the login
          content: {application/json: {schema: {$ref: "#/components/schemas/Login"}}}
        default: *error
    put:
      summary: Begin to log in. Poll GET until the state is no longer `connecting`, and answer each `question`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                host: {type: string, description: "As for ssh. It becomes the setting `ssh` once the login has worked."}
      responses: {"202": *login, default: *error}
    delete:
      summary: End the login, or give up one that is under way. Jobs go on.
      parameters:
        - {name: clean, in: query, schema: {type: boolean}, description: Also delete what we keep on the access point}
        - {name: forget, in: query, schema: {type: boolean}, description: Also unset the setting `ssh`}
      responses:
        "200":
          description: What was done, and what stays on the access point
          content:
            application/json:
              schema:
                type: object
                required: [host, kept, notes]
                properties:
                  kept: {type: [object, "null"], description: "Our `folder` there, with the bytes of `programs`, `files` and `others`"}
                  notes: {type: array, items: {type: string}}
        default: *error
  /ssh/answer:
    post:
      summary: Answer the question that ssh asks. This is refused over plain HTTP, except on loopback.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [question, answer]
              properties:
                question: {type: string, description: The `id` of the question}
                answer: {type: string}
      responses: {"200": *login, default: *error}
  /sites:
    get:
      summary: List the site profiles
      responses:
        "200":
          description: The profiles
          content:
            application/json:
              schema:
                type: object
                required: [sites]
                properties:
                  sites: {type: array, items: {$ref: "#/components/schemas/SiteProfile"}}
        default: *error
  /site:
    get:
      summary: Get the site profile that is in force, and the submit keys that are remembered
      responses:
        "200": &site {$ref: "#/components/responses/Site"}
        default: *error
  /site/keys:
    put:
      summary: Remember submit keys for all later jobs at this site, as `site set` does
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [keys]
              properties:
                keys:
                  description: Null forgets a key. `account`, `operating_system` and `time` become the site's own keys.
                  type: object
                  additionalProperties: {type: [string, "null"]}
      responses:
        "200": *site
        default: *error
  /environment:
    get:
      summary: Tell what of the server's Python is sent to nodes, how large it is, and why
      responses:
        "200": &environment
          description: The environment. Sizes are in bytes.
          content:
            application/json:
              schema:
                type: object
                required: [python, title, is_sent, reason, layers, packages, warnings]
                properties:
                  layers: {type: array, items: {type: object, required: [kind, holds, files, name, size]}}
                  packages: {type: array, items: {type: object, required: [name, version, origin, size, state]}}
        default: *error
    post:
      summary: Build an environment's layers. Meanwhile, GET /status has the progress.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                python: {type: string, description: The default is the server's}
                exclude_packages: {type: array, items: {type: string}}
      responses:
        "200": *environment
        default: *error
  /layers:
    get:
      summary: List the layers in the cache, with the work that needs each
      responses:
        "200":
          description: The layers
          content:
            application/json:
              schema:
                type: object
                required: [layers]
                properties:
                  layers:
                    type: array
                    items: {type: object, required: [name, kind, python, size, unpacked, used, used_by]}
        default: *error
    delete:
      summary: Delete all layers that nothing needs
      responses:
        "200": &deleted_layers
          description: The names of the deleted layers
          content: {application/json: {schema: {type: object, required: [deleted]}}}
        default: *error
  /layers/{layer}:
    delete:
      summary: Delete one layer, unless a run, kernel or job needs it
      parameters: [{name: layer, in: path, required: true, schema: {type: string}}]
      responses:
        "200": *deleted_layers
        default: *error
  /history:
    get:
      summary: List the jobs that have left the queue, newest first
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 50}}
        - &constraint {$ref: "#/components/parameters/constraint"}
        - &all_users {$ref: "#/components/parameters/all_users"}
      responses:
        "200": &page {$ref: "#/components/responses/Page"}
        default: *error
  /batches:
    get:
      summary: List the batches, including recently finished ones. Held batches come first.
      parameters: [*all_users, *refresh]
      responses:
        "200":
          description: The batches
          content:
            application/json:
              schema:
                type: object
                required: [batches, problems]
                properties:
                  batches: {type: array, items: {$ref: "#/components/schemas/Batch"}}
                  problems: *problems
                  warnings: &gaps {type: array, items: {type: string}, description: Why finished jobs may be missing}
        default: *error
  /batches/blocked:
    get:
      summary: List the batches that can never start. Only the ten newest that wait with no running job are checked.
      responses:
        "200":
          description: The ids of those batches
          content:
            application/json:
              schema: {type: object, required: [batches], properties: {batches: {type: array, items: {type: string}}}}
        default: *error
  /jobs:
    get:
      summary: List a page of the queue
      parameters:
        - &by_schedd {name: schedd, in: query, schema: {type: string}}
        - &by_cluster {name: cluster, in: query, schema: {type: integer, minimum: 0}}
        - &by_status
          name: status
          in: query
          description: One or more statuses, or failed, separated by commas
          schema: {type: string}
        - &by_q
          name: q
          in: query
          description: Search words. Each must be the job's id, or occur in its name, arguments, owner, status, host or hold reason
          schema: {type: string}
        - &by_finished
          name: finished
          in: query
          description: Include jobs that left the queue recently. A status of completed, failed or removed implies it.
          schema: {type: boolean}
        - &by_sort
          name: sort
          in: query
          description: The field to sort by. A minus sign in front gives descending order.
          schema:
            type: string
            default: id
            pattern: ^-?(id|name|owner|status|state|arguments|host|submitted|since|run_seconds|exit_code|memory_used|request_memory)$
        - &offset {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, maximum: 10000, default: 100}}
        - *constraint
        - *all_users
        - *refresh
      responses:
        "200": *page
        default: *error
    post:
      summary: Submit to the configured or local schedd. If there is none, the least loaded schedd that answers is used.
      parameters: [&key {$ref: "#/components/parameters/key"}]
      requestBody: &submit {$ref: "#/components/requestBodies/Submit"}
      responses:
        "201": &submitted {$ref: "#/components/responses/Submitted"}
        default: *error
  /jobs/ids:
    get:
      summary: List the ids of the jobs that GET /jobs would list, up to 200,000
      parameters: &selection
        [*by_schedd, *by_cluster, *by_status, *by_q, *by_finished, *by_sort, *constraint, *all_users,
         *offset, {name: limit, in: query, schema: {type: integer, minimum: 0}}]
      responses:
        "200":
          description: The ids
          content:
            application/json:
              schema: {type: object, required: [jobs], properties: {jobs: {type: array, items: {type: string}}}}
        default: *error
  /jobs/csv:
    get:
      summary: List the same jobs as CSV. Text that begins like a formula gets an apostrophe in front.
      parameters: *selection
      responses:
        "200": {description: The table, content: {text/csv: {schema: {type: string}}}}
        default: *error
  /preview:
    post:
      summary: Show what a form would submit, and how many slots could run it. Nothing is queued.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [form]
              additionalProperties: false
              properties: {form: {$ref: "#/components/schemas/Form"}, cwd: {type: string}}
      responses:
        "200":
          description: The description, the same submit as Python code, and the number of jobs
          content:
            application/json:
              schema:
                type: object
                required: [description, code, jobs, fit]
                properties: {fit: {type: object, required: [slots, free, text]}}
        default: *error
  /pool:
    post:
      summary: Download and start the personal pool. GET /status has the progress.
      responses:
        "202": {$ref: "#/components/responses/Status"}
        default: *error
  /schedds/{schedd}/batches/{batch}:
    get:
      summary: Get one batch, with histograms and its ten largest groups of held, failed or idle jobs
      parameters:
        - $ref: "#/components/parameters/schedd"
        - {name: batch, in: path, required: true, schema: {type: integer}}
        - *all_users
      responses:
        "200":
          description: The batch
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Batch"
                  - {type: object, required: [progress, histograms, groups, ungrouped]}
        default: *error
  /schedds/{schedd}/batches/{batch}/report:
    get:
      summary: Get a batch's failures by cause, and its usage against its requests
      description: It reads the whole batch from the queue and the history, so do not poll it often.
      parameters: &of_batch
        - $ref: "#/components/parameters/schedd"
        - {name: batch, in: path, required: true, schema: {type: integer}}
      responses:
        "200":
          description: The report
          content:
            application/json:
              schema:
                type: object
                required: [id, name, total, counts, failures, other_failures, host, usage, better_requests, chosen, to_rerun, reruns, rerun_of, notes, remarks]
                properties:
                  counts: {type: object, description: The jobs in each state. Failed ones are not among the completed ones, additionalProperties: {type: integer}}
                  failures:
                    type: array
                    description: The 20 largest groups, each with the ids of its first 20 jobs
                    items: {type: object, required: [state, cause, message, count, jobs, host, exit_code, exit_signal, hold_code]}
                  usage:
                    type: array
                    description: Memory and disk in MB, and run time in seconds
                    items: {type: object, required: [key, title, measured, median, highest, request, bins, better, summary]}
                  better_requests: &requests {type: object, additionalProperties: {type: string}}
                  chosen: *requests
                  to_rerun: {type: integer, description: The number of jobs that a rerun would submit}
        default: *error
  /schedds/{schedd}/batches/{batch}/requests:
    put:
      summary: Use the report's better requests in reruns and later submits of that program
      parameters: *of_batch
      responses:
        "200":
          description: The requests
          content: {application/json: {schema: {type: object, required: [chosen], properties: {chosen: *requests}}}}
        default: *error
    delete:
      summary: Stop using the requests that were chosen in this batch's report
      parameters: *of_batch
      responses:
        "200":
          description: Their keys
          content: {application/json: {schema: {type: object, required: [forgotten]}}}
        default: *error
  /schedds/{schedd}/batches/{batch}/rerun:
    post:
      summary: Submit the batch's failed and removed jobs again. No job is submitted twice
      parameters: *of_batch
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                changes: {type: object, description: "Submit keys for the new jobs, or `time`"}
                check: {type: boolean}
      responses:
        "201":
          description: The new jobs
          content: &rerun {application/json: {schema: {type: object, required: [jobs, submitted, warnings]}}}
        "200":
          description: The jobs of an earlier rerun. Nothing was queued
          content: *rerun
        default: *error
  /schedds/{schedd}/jobs:
    post:
      summary: Submit to this schedd
      parameters: [&schedd {$ref: "#/components/parameters/schedd"}, *key]
      requestBody: *submit
      responses:
        "201": *submitted
        default: *error
  /schedds/{schedd}/jobs/{job}:
    get:
      summary: Get one job with its whole ad, from the queue or the history
      parameters: [*schedd, &job {$ref: "#/components/parameters/job"}]
      responses:
        "200":
          description: The job
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Job"
                  - {type: object, required: [ad, expressions], properties: {ad: {type: object, description: It is empty if the job has left the queue and is not in the history}, expressions: {type: array, description: The attributes whose text is an expression}}}
        default: *error
  /schedds/{schedd}/jobs/{job}/explanation:
    get:
      summary: Explain why the job is in its state, and what can be done
      parameters: [*schedd, *job]
      responses:
        "200":
          description: The explanation
          content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}
        default: *error
  /schedds/{schedd}/jobs/{job}/files:
    get:
      summary: List the files that one of your own jobs wrote or returned
      parameters: [*schedd, *job]
      responses:
        "200":
          description: Each file has name, path, size in bytes, and contents_path if Jupyter serves it
          content: {application/json: {schema: {type: object, required: [folder, files, note]}}}
        default: *error
  /schedds/{schedd}/jobs/{job}/timeline:
    get:
      summary: "Get the job's events as [time, what, detail], and its usage as [time, MB] and [time, CPUs]"
      parameters: [*schedd, *job]
      responses:
        "200":
          description: The timeline
          content: {application/json: {schema: {type: object, required: [events, memory, cpu]}}}
        default: *error
  /schedds/{schedd}/jobs/{job}/output/{stream}:
    get:
      summary: Read a part of the output of one of your own jobs
      parameters:
        - *schedd
        - *job
        - {name: stream, in: path, required: true, schema: {enum: [stdout, stderr]}}
        - name: offset
          in: query
          description: The offset in bytes. A negative offset counts from the end.
          schema: {type: integer, default: 0}
        - {name: limit, in: query, schema: {type: integer, minimum: 4, maximum: 1048576, default: 1048576}}
      responses:
        "200":
          description: The part
          content:
            application/json:
              schema:
                type: object
                required: [text, offset, next_offset, size, done, note]
                properties:
                  text: {type: string, description: Bytes that are not UTF-8 are replaced}
                  offset: {type: integer}
                  next_offset: {type: integer}
                  size: {type: integer}
                  done: {type: boolean, description: The job has ended and this was the last part}
                  note: {type: string, description: Why there is nothing to read yet}
        default: *error
  /schedds/{schedd}/actions:
    post:
      summary: Act on many jobs, with a result for each
      parameters: [*schedd]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [action, jobs]
              additionalProperties: false
              properties:
                action: {enum: [hold, release, remove, edit, fix, fetch]}
                jobs:
                  description: Ids such as "12.0", or "12" for a whole batch
                  type: array
                  items: {type: string}
                  minItems: 1
                  maxItems: 200000
                reason: {type: string, description: The hold reason of the action hold}
                force: {type: boolean, description: Whether the action remove uses force}
                changes: {type: object, description: "The changes of the action edit, such as {\"request_memory\": \"4GB\"}"}
                fix: {type: string, description: "The name of the fix to apply. The default is the first fix that has no warning."}
      responses:
        "200":
          description: What really happened to each job
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties:
                  results: {type: array, items: {$ref: "#/components/schemas/Outcome"}}
        default: *error
  /dry-run:
    post:
      summary: Show the ads that a submit would queue. The fields are the same as for a submit.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                description: {type: [string, object]}
                file: {type: string}
                items: {type: [array, string], maxItems: 200000}
                cwd: {type: string}
                variables: {type: object}
                append: {type: object}
                check: {type: boolean}
                results_folder: {type: string}
                credentials: &credentials
                  description: These are sent besides the default ones, which `none` leaves out
                  type: array
                  items: {enum: [kerberos, x509, token, none]}
      responses:
        "200":
          description: The ads and the warnings. For a DAG, `dag` has nodes, rescue and skipped.
          content: {application/json: {schema: {type: object, required: [jobs, warnings, dag]}}}
        default: *error
  /check:
    post:
      summary: Find the mistakes in a `description` or `file`. Relative paths start from `cwd`. No command in it is run.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: {description: {type: [string, object]}, file: {type: string}, cwd: {type: string}}
      responses:
        "200":
          description: Each finding has error, file, line, message and hint
          content: {application/json: {schema: {type: object, required: [findings]}}}
        default: *error
  /doctor:
    get:
      summary: Check this machine and the pool
      responses:
        "200": &report
          description: Each finding has check, level, summary, evidence, hint and config
          content: {application/json: {schema: {type: object, required: [sound, findings]}}}
        default: *error
    post:
      summary: Run the same checks, and submit a short job that checks a slot from the inside. It runs in `image` if that is given.
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false, properties: {image: {type: string}}}
      responses: {"200": *report, default: *error}
  /schedds/{schedd}/jobs/{job}/dag:
    get:
      summary: Get the nodes of the DAG that this job manages
      parameters: &of_dag
        - {name: schedd, in: path, required: true, schema: {type: string}}
        - {name: job, in: path, required: true, schema: {type: string}}
      responses:
        "200":
          description: Each node has name, kind, state, job, tries, retries, depth, parents and detail
          content:
            application/json:
              schema: {type: object, required: [file, nodes, counts, summary, ended, rescue, errors, superseded_by, svg]}
        default: *error
    post:
      summary: Resume the DAG from its rescue file
      parameters: *of_dag
      responses:
        "201":
          description: The job that manages the new run
          content: {application/json: {schema: {type: object, required: [jobs, warnings]}}}
        default: *error
  /credentials:
    get:
      summary: Get the state of your Kerberos ticket, X.509 proxy and bearer token
      responses:
        "200":
          description: One row for each of the three
          content:
            application/json:
              schema:
                type: object
                required: [credentials]
                properties:
                  credentials: {type: array, items: {$ref: "#/components/schemas/Credential"}}
        default: *error
  /credentials/forward:
    post:
      summary: Give your present credentials to the jobs and kernels that had them
      responses:
        "200":
          description: What was done
          content: {application/json: {schema: {type: object, required: [message]}}}
        default: *error
  /credentials/x509:
    put:
      summary: Make a proxy with voms-proxy-init. This is refused over plain HTTP, except on loopback.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [pass_phrase]
              properties:
                pass_phrase: {type: string}
                vo: {type: string, description: The default is that of the last proxy. An empty one means no VO.}
                lifetime: {type: [string, integer]}
      responses:
        "200": &credential
          description: The new credential
          content: {application/json: {schema: {$ref: "#/components/schemas/Credential"}}}
        default: *error
  /credentials/token/renew:
    post:
      summary: Get a new token with the setting token_command
      responses: {"200": *credential, default: *error}
  /credentials/kerberos:
    get:
      summary: Get the state of your Kerberos ticket
      responses:
        "200": &ticket
          description: The current state of the ticket
          content: {application/json: {schema: {$ref: "#/components/schemas/Ticket"}}}
        default: *error
    put:
      summary: Sign in, or store a ticket. This is refused over plain HTTP, except on loopback.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              description: Give exactly one of password, keytab and cache
              type: object
              additionalProperties: false
              properties:
                principal: {type: string}
                password: {type: string}
                keytab: {type: string, description: A path on the server}
                lifetime: {type: [string, integer]}
                cache: {type: string, description: The content of a FILE cache in base64}
      responses: {"200": *ticket, default: *error}
    delete:
      summary: Destroy the ticket, and remove its copies from jobs and kernels. `warnings` names those that still have it.
      responses: {"200": *ticket, default: *error}
  /credentials/kerberos/renew:
    post:
      summary: Renew the ticket now
      responses: {"200": *ticket, default: *error}
  /credentials/kerberos/forward:
    post:
      summary: Give the ticket to your queued and running jobs
      responses:
        "200":
          description: What was done
          content: {application/json: {schema: {type: object, required: [message]}}}
        default: *error
  /runs:
    get:
      summary: List the runs of Python work, newest first
      responses:
        "200":
          description: The runs
          content:
            application/json:
              schema:
                type: object
                required: [runs]
                properties:
                  runs: {type: array, items: {$ref: "#/components/schemas/Run"}}
        default: *error
  /runs/{run}:
    get:
      summary: Get one run
      parameters: [&run_name {name: run, in: path, required: true, schema: {type: string}}]
      responses:
        "200": &run
          description: The current state of the run
          content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
        default: *error
    delete:
      summary: Remove the run's jobs and delete its results, even if its schedd is gone
      parameters: [*run_name]
      responses:
        "200": &deleted
          description: It is deleted. There is a warning if jobs may remain.
          content:
            application/json:
              schema:
                type: object
                required: [warnings]
                properties:
                  warnings: {type: array, items: {type: string}}
        default: *error
  /runs/{run}/inputs/{index}/output:
    get:
      summary: What the function printed for one finished input
      parameters:
        - *run_name
        - {name: index, in: path, required: true, schema: {type: integer, minimum: 0}}
      responses:
        "200":
          description: Its stdout, and then its stderr
          content:
            application/json:
              schema:
                type: object
                required: [text]
                properties:
                  text: {type: string}
        default: *error
  /runs/{run}/cancel:
    post:
      summary: Remove the run's jobs, and keep the results that it already has
      parameters: [*run_name]
      responses: {"200": *run, default: *error}
  /runs/{run}/retry:
    post:
      summary: Run the failed inputs, and the inputs of held jobs, again
      parameters: [*run_name]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                changes: {type: object, description: Submit keys and options}
                reload_modules: {type: boolean, default: true, description: Send local modules as they are on disk now}
      responses: {"200": *run, default: *error}
  /pipelines:
    get:
      summary: List the pipelines, newest first
      responses:
        "200":
          description: The pipelines
          content:
            application/json:
              schema:
                type: object
                required: [pipelines]
                properties:
                  pipelines: {type: array, items: {$ref: "#/components/schemas/Pipeline"}}
        default: *error
  /pipelines/{pipeline}:
    get:
      summary: Get one pipeline, with its graph and its steps
      parameters: [&pipeline_name {name: pipeline, in: path, required: true, schema: {type: string}}]
      responses:
        "200": &pipeline
          description: The current state of the pipeline
          content: {application/json: {schema: {$ref: "#/components/schemas/Pipeline"}}}
        default: *error
    delete:
      summary: Remove the pipeline's jobs, and delete the results of all its steps
      parameters: [*pipeline_name]
      responses: {"200": *deleted, default: *error}
  /pipelines/{pipeline}/cancel:
    post:
      summary: Remove the pipeline's jobs, and keep the results that it already has
      parameters: [*pipeline_name]
      responses: {"200": *pipeline, default: *error}
  /pipelines/{pipeline}/retry:
    post:
      summary: Run the failed inputs again, and all that depends on them
      parameters: [*pipeline_name]
      responses: {"200": *pipeline, default: *error}
  /kernels:
    get:
      summary: List your kernels and shells on this machine that have a slot or wait for one
      responses:
        "200":
          description: The kernels
          content:
            application/json:
              schema:
                type: object
                required: [kernels]
                properties:
                  kernels: {type: array, items: {$ref: "#/components/schemas/Kernel"}}
        default: *error
  /kernels/{kernel}:
    delete:
      summary: Shut a kernel down and free its slot
      parameters: [{name: kernel, in: path, required: true, schema: {type: string}}]
      responses:
        "204": {description: The kernel has stopped}
        default: *error
  /kernels/{kernel}/terminal:
    post:
      summary: Open a Jupyter terminal that runs in the kernel's slot
      parameters: [{name: kernel, in: path, required: true, schema: {type: string}}]
      responses:
        "201":
          description: The terminal's name in Jupyter's own terminals API
          content:
            application/json:
              schema: {type: object, required: [name], properties: {name: {type: string}}}
        default: *error
  /kernels/{kernel}/move:
    post:
      summary: Begin to move a kernel to a new slot, with its variables. Its `move` in /kernels shows the progress.
      parameters: [{name: kernel, in: path, required: true, schema: {type: string}}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              description: A size that is left out stays as it is
              type: object
              additionalProperties: false
              properties:
                cpus: {type: integer, minimum: 1}
                memory: {type: [string, integer]}
                gpus: {type: integer, minimum: 0}
                time: {type: [string, integer], description: '"none" is no limit'}
                force: {type: boolean, description: Move even if variables are over the size limit or cannot be loaded}
                strict: {type: boolean, description: Do not move if any variable would be left behind}
                free_first: {type: boolean, description: Save the variables and free the old slot before the new one is there}
      responses:
        "202": &move
          description: It has begun
          content: {application/json: {schema: {$ref: "#/components/schemas/Move"}}}
        default: *error
    delete:
      summary: Cancel a kernel's move or restore
      parameters: [{name: kernel, in: path, required: true, schema: {type: string}}]
      responses:
        "204": {description: It is being cancelled}
        default: *error
  /kernels/{kernel}/restore:
    post:
      summary: Begin to load saved variables into a kernel. Its `move` in /kernels shows the progress.
      parameters: [{name: kernel, in: path, required: true, schema: {type: string}}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                saved: {type: string, description: An id from /saved-variables. By default it is the kernel's `saved`.}
      responses: {"202": *move, default: *error}
  /saved-variables:
    get:
      summary: List the variables that kernels saved as they lost their slots, newest first
      responses:
        "200":
          description: The sets of variables
          content:
            application/json:
              schema:
                type: object
                required: [saved]
                properties:
                  saved: {type: array, items: {$ref: "#/components/schemas/SavedVariables"}}
        default: *error
  /saved-variables/{saved}:
    delete:
      summary: Delete one set of saved variables
      parameters: [{name: saved, in: path, required: true, schema: {type: string}}]
      responses:
        "204": {description: The variables are deleted}
        default: *error
  /room:
    post:
      summary: Check whether a kernel of this size fits the pool. Nothing is changed.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Choices"}}}
      responses:
        "200":
          description: The answer
          content:
            application/json:
              schema:
                type: object
                required: [fits, summary, size]
                properties:
                  fits: {enum: [now, later, never]}
                  image: {type: [string, "null"]}
                  questions:
                    description: Questions about a small memory or time that was given with no unit
                    type: array
                    items: {type: object, required: [field, text, answers, warning]}
        default: *error
  /profiles:
    get:
      summary: List the profiles of kernels in slots
      responses:
        "200":
          description: The profiles
          content:
            application/json:
              schema:
                type: object
                required: [profiles]
                properties:
                  profiles: {type: array, items: {$ref: "#/components/schemas/Profile"}}
        default: *error
    post:
      summary: Add or replace a profile, as `kernel add` does
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/Choices"}]
              required: [name]
              properties:
                name: {type: string}
                display_name: {type: string}
                kernel: {type: string, description: An installed kernel to run instead of ipykernel}
      responses:
        "201":
          description: The profile, with `warnings`
          content: {application/json: {schema: {$ref: "#/components/schemas/Profile"}}}
        default: *error
  /profiles/{profile}:
    delete:
      summary: Remove a profile
      parameters: [{name: profile, in: path, required: true, schema: {type: string}}]
      responses:
        "204": {description: The profile is removed}
        default: *error
  /stream:
    get:
      summary: Open a websocket that sends changes
      description: >-
        Each message is a JSON object with a `type`. `schedds` has the shape of GET /schedds, and
        comes first and at each change of health. `jobs` has the changed rows in `jobs`; if `more`
        is true there were too many, so list again. `batch` has an `event`, finished or held, and
        the `batch`. `error` has the fields of an error, and is the last message.
      parameters: [*all_users]
      responses:
        "101": {description: Switching protocols}
        "403": {description: "Not signed in, not allowed, or from another origin"}

components:
  securitySchemes:
    token: {type: apiKey, in: header, name: Authorization, description: "`token <JUPYTER_TOKEN>`"}
  parameters:
    schedd: {name: schedd, in: path, required: true, schema: {type: string}, example: ap1.example.org}
    job: {name: job, in: path, required: true, schema: {type: string}, example: "12.0"}
    all_users: {name: all_users, in: query, schema: {type: boolean}}
    refresh:
      name: refresh
      in: query
      description: Query the schedds now, without waiting until the next refresh is due
      schema: {type: boolean}
    constraint:
      name: constraint
      in: query
      description: A ClassAd expression. Each such request is a query to the schedds.
      schema: {type: string}
    key:
      name: Idempotency-Key
      in: header
      description: A repeated request with the same key gets the first submit's jobs. If its body differs, it gets 409.
      schema: {type: string}
  requestBodies:
    Submit:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              description: {type: [string, object], description: Submit text, or submit keys}
              file: {type: string, description: "A submit file, .dag or .ipynb, in place of `description`"}
              form: {$ref: "#/components/schemas/Form", description: The form replaces all other fields except `cwd`}
              items:
                type: [array, string]
                maxItems: 200000
                description: A list, or the path of a table. For a notebook, sets of parameters.
              cwd: {type: string, description: The folder from which relative paths start. The default is the server's root.}
              name: {type: string}
              spool: {type: boolean, description: The default is true if the schedd does not see the files}
              time: {type: [string, integer], description: "How long each job may run, such as 3h"}
              variables: {type: object, description: "Submit keys that are read before the rest. For a notebook, parameters as typed."}
              append: {type: object, description: Submit keys that replace the description's values}
              check: {type: boolean, description: Look for mistakes first}
              results_folder: {type: string, description: The folder into which all of a job's new files are returned}
              afresh: {type: boolean, description: Run all nodes of a .dag file and ignore its rescue file}
              output: {type: string, description: The path of a notebook's executed copy}
              kernel: {type: string, description: The kernel that runs a notebook}
              image: {type: string, description: The container image for a notebook}
              python: {type: string, description: The Python that runs a notebook}
              files: {type: array, items: {type: string}, description: "Files, folders and patterns that go with a notebook"}
              exclude_packages: {type: array, items: {type: string}, description: Packages that do not go with a notebook}
              send_environment: {type: boolean, description: "Whether the server's Python is sent. By default a notebook gets it where the nodes lack it, and other jobs do not."}
              credentials: *credentials
              forward_ticket: {type: boolean, description: The default is the setting of the same name}
              reboot_safe: {type: boolean, description: The default is the setting of the same name}
  responses:
    Error:
      description: >-
        400 bad input; 401 HTCondor could not authenticate us; 403 not signed in or not allowed;
        404 no such thing; 409 wrong state; 413 too large; 502 a daemon is down or failed;
        504 it did not answer
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Status:
      description: The status
      content:
        application/json:
          schema:
            type: object
            required: [version, headless, config, collectors, personal, refresh_interval, starting, start_error]
            properties:
              personal: {type: [object, "null"], description: "The same as `pool status --json`, or null for a site's pool"}
              ssh: {type: [string, "null"], description: "The access point, if the pool is reached by ssh"}
              sign_in: {type: array, items: {type: string}, description: The addresses at which a submit waits for you to sign in}
              packing: {type: [object, "null"], description: "The `step` of an environment's build or of an upload over ssh, and the fraction of it that is `done`"}
    Site:
      description: The site
      content:
        application/json:
          schema:
            type: object
            required: [name, profile, chosen_by, remembered, missing, summary]
            properties:
              profile: {oneOf: [{$ref: "#/components/schemas/SiteProfile"}, {type: "null"}]}
              chosen_by: {enum: [setting, pool, null]}
              remembered: {type: object, additionalProperties: {type: string}}
              missing: {oneOf: [{$ref: "#/components/schemas/Error"}, {type: "null"}]}
    Submitted:
      description: The jobs are queued
      content:
        application/json:
          schema:
            type: object
            required: [jobs, warnings]
            properties:
              jobs: {type: array, items: {type: string}}
              warnings: {type: array, items: {type: string}}
              outputs: {type: array, items: {type: string}, description: The paths of the executed notebooks}
    Page:
      description: A page of jobs, with the total and counts of all that matched
      content:
        application/json:
          schema:
            type: object
            required: [jobs, total, counts, problems]
            properties:
              jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
              total: {type: integer}
              counts: &counts {type: object, additionalProperties: {type: integer}}
              warnings: *gaps
              problems: *problems
  schemas:
    Error:
      type: object
      required: [code, message, hint]
      properties: {code: &text {type: string}, message: *text, hint: *text,
                   key: {type: string, description: "With the code `missing_key`, the key that the site requires"}}
    SiteProfile:
      description: The keys that its files set, with its `name` and those `files`
      type: object
      required: [name, files]
    Problem:
      description: A schedd, or "collector NAME", that could not be asked
      type: object
      required: [schedd, code, message, hint, advertised]
      properties: {schedd: *text, code: *text, message: *text, hint: *text, advertised: *counts,
                   pending: {type: boolean, description: The schedd is slow and may still answer}}
    Job:
      description: Times are Unix seconds, and memory is in MB
      type: object
      required: [id, schedd, cluster, proc, status, owner, name, detail, failed, stale, in_queue]
      properties:
        id: *text
        schedd: *text
        cluster: &whole {type: integer}
        proc: *whole
        status: {enum: [idle, running, held, completed, removed, transferring, suspended, unknown]}
        owner: *text
        name: *text
        command: *text
        arguments: *text
        detail: *text
        submitted: &maybe_whole {type: [integer, "null"]}
        since: *maybe_whole
        run_seconds: *whole
        starts: *whole
        host: &maybe_text {type: [string, "null"]}
        exit_code: *maybe_whole
        exit_signal: *maybe_whole
        hold_reason: *maybe_text
        hold_code: *maybe_whole
        request_cpus: *maybe_whole
        request_memory: *maybe_whole
        memory_used: *maybe_whole
        failed: &flag {type: boolean}
        in_queue: *flag
        may_stay: *flag
        to_fetch: *flag
        removal_stuck: *flag
        stale: *flag
        progress: *text
        state: {type: string, description: Its status or failed}
        description: *text
        dag_file: *text
        remove_reason: *maybe_text
        spooled_from: *text
    Pipeline:
      type: object
      required: [name, state, created, text, steps, notes, svg]
      properties:
        name: *text
        state: {enum: [active, held, finished, failed, cancelled]}
        created: {type: number}
        text: *text
        svg: {type: string, description: The graph. Each box has its run's name in data-run.}
        notes: {type: array, items: *text}
        steps:
          type: array
          items:
            type: object
            required: [name, kind, earlier, state, skipped, summary, run]
            properties:
              kind: {enum: [map, call, notebook, submit]}
              state: {enum: [waiting, idle, running, held, done, failed, skipped, cancelled]}
              earlier: {type: array, items: *text}
              skipped: *whole
              run: {$ref: "#/components/schemas/Run"}
    Run:
      description: Its counts are of inputs, by state. Its size is in bytes.
      type: object
      required: [name, state, created, total, counts, size, text, batches, failures, notes]
      properties:
        name: *text
        id: *text
        kind: {enum: [map, cell, executor]}
        pipeline: {type: [string, "null"], description: The pipeline of which it is a step}
        state: {enum: [active, held, finished, failed, cancelled]}
        more_failures: *whole
        changed_modules: {type: array, items: *text}
        rate: {type: [number, "null"], description: Inputs a second}
        time_left: {type: [number, "null"], description: In seconds}
        rate_text: *text
        histogram:
          type: array
          items: {type: object, properties: {label: *text, count: *whole}}
        slowest:
          type: array
          items: {type: object, properties: {index: *whole, seconds: {type: number}}}
        created: {type: number}
        total: *whole
        counts: {type: object, additionalProperties: *whole}
        size: *whole
        text: *text
        batches: {type: array, items: *text}
        notes: {type: array, items: *text}
        failures:
          type: array
          items:
            type: object
            required: [kind, title, summary, traceback, count, indices]
    Batch:
      type: object
      required: [id, schedd, cluster, name, owner, submitted, state, total, counts, failed, stale]
      properties:
        id: *text
        state: {enum: [held, active, finished]}
        total: *whole
        counts: *counts
        failed: *whole
        uploading: *whole
        removed_by_policy: *whole
        superseded_by: *maybe_text
        stale: *flag
    Schedds:
      type: object
      required: [schedds, problems]
      properties:
        problems: *problems
        schedds:
          type: array
          items:
            type: object
            required: [name, collector, version, local, advertised, state, stale_since, problem]
            properties:
              state: {enum: [fine, stale, problem]}
              stale_since: {type: [number, "null"]}
              problem: {oneOf: [{$ref: "#/components/schemas/Problem"}, {type: "null"}]}
    Slot:
      type: object
      required: [name, machine, state, cpus, free_cpus, memory, free_memory, disk, gpus, free_gpus, containers]
    Explanation:
      type: object
      required: [id, code, summary, details, fixes]
      properties:
        summary: *text
        details: {type: array, items: *text}
        fixes:
          type: array
          items: {type: object, required: [name, label, action, changes, warning]}
    Outcome:
      type: object
      required: [id, ok, changed, status, code, message, hint]
      properties: {id: *text, ok: *flag, changed: *flag, status: *maybe_text, code: *maybe_text}
    Profile:
      type: object
      required: [name, display_name, cpus, memory, gpus, time, image, python, confined, submit, pool]
      properties: {removable: *flag}
    Login:
      type: object
      required: [host, state, step, question, problem, needs_answers, download, summary, folder]
      properties:
        host: {type: string, description: It is empty if no access point has been named}
        state: {enum: [connected, connecting, reconnecting, disconnected, failed]}
        question: {type: [object, "null"], description: "Its `id`, its `text`, whether the answer is `secret`, and the `context` that ssh printed before"}
        problem: {type: [object, "null"], description: The error that ended the last connection}
        download: {type: array, items: {type: integer}, description: "The bytes done and in all, while a large result comes down"}
    Credential:
      description: "`expires` is in Unix seconds. Only the list has `needed`, `can_get` and `last_vo`."
      type: object
      required:
        [kind, name, state, summary, source, subject, issuer, vo, scopes, expires, time_left,
         warning, hint]
      properties:
        kind: {enum: [kerberos, x509, token]}
        state: {enum: [valid, expired, none, unreadable]}
        needed: {type: boolean, description: "Whether jobs have it, or a setting or the site asks for it"}
        can_get: {type: boolean, description: Whether the server can make a proxy or renew a token}
        last_vo: {type: string, description: The VO and role that a new proxy gets by default}
    Ticket:
      description: Times are Unix seconds. `note` says why a Negotiate sign-in brought no ticket.
      type: object
      required:
        [state, cache, principal, signed_in, starts, expires, renew_until, flags, time_left,
         summary, warning, hint, note]
      properties:
        state: {enum: [valid, expired, none, no_extra, no_kerberos]}
        forwarding: *text
        needed: {type: boolean, description: Whether something is known to need a ticket}
    Choices:
      description: The resources of a kernel, as in the flags of `kernel add`
      type: object
      properties:
        cpus: {type: integer, minimum: 1}
        memory: {type: [string, integer]}
        gpus: {type: integer, minimum: 0}
        time: {type: [string, integer]}
        image: *text
        python: *text
        confined: *flag
        forward_ticket: *flag
        credentials: *credentials
        send_environment: *flag
        files: {type: array, items: *text}
        folder_limit: {type: [string, integer]}
        submit: {type: object}
    Kernel:
      type: object
      required: [id, profile, notebook, job_id, state, summary, job, slot, usage, ticket]
      properties:
        id: *text
        profile: *text
        notebook: *maybe_text
        job_id: {type: string, description: It is empty while the environment is being packed}
        state: {enum: [queued, starting, running, unreachable, ended, away]}
        summary: *text
        problem: {type: [string, "null"], description: The error code of a failed restart}
        job: {oneOf: [{$ref: "#/components/schemas/Job"}, {type: "null"}]}
        slot:
          description: The limits in force, as read inside the slot. Memory is in MB, and null is no limit.
          type: [object, "null"]
          required:
            [host, cpus, memory, cgroup, cgroup_version, memory_limit, swap_limit, cpu_limit,
             cpus_allowed, runtime, image, folder, shared, copied, confinement, limits, container]
          properties: {confinement: {enum: [cgroup, watchdog, not enforced]}}
        usage:
          description: The latest sample, in MB, busy CPUs and seconds
          type: [object, "null"]
          required: [memory, cpus, time_left, warning]
        request:
          description: What its job asks for, in MB and seconds
          type: object
          required: [cpus, memory, gpus, time]
        can_move: *flag
        move:
          description: Its latest move or restore
          oneOf: [{$ref: "#/components/schemas/Move"}, {type: "null"}]
        saved:
          description: The newest saved variables of this kernel or its notebook
          oneOf: [{$ref: "#/components/schemas/SavedVariables"}, {type: "null"}]
    Move:
      type: object
      required: [id, kind, state, summary, job_id, restored, left_behind, error]
      properties:
        id: *text
        kind: {enum: [move, restore]}
        state: {enum: [waiting, copying, done, failed, cancelled]}
        summary: *text
        job_id: {type: string, description: The job that gets the variables. It is empty until that is queued.}
        restored: {type: array, items: *text}
        left_behind: &left_behind
          type: array
          items: {type: object, required: [name, reason], properties: {name: *text, reason: *text}}
        error: {type: [object, "null"], required: [code, message, hint]}
        warnings: {type: array, items: *text}
    SavedVariables:
      type: object
      required: [id, kernel, notebook, job_id, saved, expires, bytes, names, left_behind, summary]
      properties:
        id: *text
        kernel: *text
        notebook: *maybe_text
        job_id: *text
        saved: {type: number, description: Seconds since 1970}
        expires: {type: number}
        bytes: {type: integer}
        names: {type: array, items: *text}
        left_behind: *left_behind
        summary: *text
    Form:
      description: The submit form's fields, as typed
      type: object
      additionalProperties: false
      properties:
        {executable: *text, arguments: *text, name: *text, cpus: *text, memory: *text, disk: *text,
         gpus: *text, container: *text, inputs: *text, outputs: *text, items: *text, header: *flag,
         schedd: *text, forward_ticket: *flag, reboot_safe: *flag, own_folders: *flag, time: *text,
         send_environment: *flag, send_proxy: *flag, send_token: *flag}
