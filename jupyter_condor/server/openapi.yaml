openapi: 3.1.0
info:
  title: jupyter-condor
  version: "1"
  description: >-
    HTCondor jobs, through a Jupyter server or the headless daemon. Every route needs the server's
    token or cookie. Jupyter's Authorizer sees the resource `condor`, with `read` for GET and the
    stream, and `write` for the rest. The daemon lacks /kernels and /profiles.
servers:
  - url: /condor/api/v1
    description: Under the server's base URL
security:
  - token: []

paths:
  /status:
    get:
      summary: The service and the pool that it is for
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: &error {$ref: "#/components/responses/Error"}
  /health:
    get:
      summary: Whether the service runs, and what it last heard. Asks no schedd.
      responses:
        "200":
          description: It runs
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
      summary: Prometheus metrics
      responses:
        "200": {description: The metrics, content: {text/plain: {schema: {type: string}}}}
        default: *error
  /openapi.yaml:
    get:
      summary: This file
      responses:
        "200": {description: This file, content: {application/yaml: {}}}
        default: *error
  /schedds:
    get:
      summary: Every schedd with its health
      parameters: [&refresh {$ref: "#/components/parameters/refresh"}]
      responses:
        "200":
          description: The schedds
          content: {application/json: {schema: {$ref: "#/components/schemas/Schedds"}}}
        default: *error
  /slots:
    get:
      summary: The pool's slots, with what is free in each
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
  /history:
    get:
      summary: Jobs that have left the queue, newest first
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 50}}
        - &constraint {$ref: "#/components/parameters/constraint"}
        - &all_users {$ref: "#/components/parameters/all_users"}
      responses:
        "200": &page {$ref: "#/components/responses/Page"}
        default: *error
  /batches:
    get:
      summary: One row for each cluster, held ones first, with recently finished ones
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
        default: *error
  /batches/blocked:
    get:
      summary: Of the ten newest batches that wait with no job running, those that can never start
      responses:
        "200":
          description: Their ids
          content:
            application/json:
              schema: {type: object, required: [batches], properties: {batches: {type: array, items: {type: string}}}}
        default: *error
  /jobs:
    get:
      summary: A page of the queue
      parameters:
        - &by_schedd {name: schedd, in: query, schema: {type: string}}
        - &by_cluster {name: cluster, in: query, schema: {type: integer, minimum: 0}}
        - &by_status
          name: status
          in: query
          description: One or more statuses, or failed, with commas between them
          schema: {type: string}
        - &by_q
          name: q
          in: query
          description: Words that must each be a job's id, or in its name, arguments, owner, status, host or hold reason
          schema: {type: string}
        - &by_finished
          name: finished
          in: query
          description: Add jobs that left the queue recently. A status of completed, failed or removed implies it.
          schema: {type: boolean}
        - &by_sort
          name: sort
          in: query
          description: A minus sign in front gives descending order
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
      summary: Submit to the configured or local schedd, else to the least loaded one that answers
      parameters: [&key {$ref: "#/components/parameters/key"}]
      requestBody: &submit {$ref: "#/components/requestBodies/Submit"}
      responses:
        "201": &submitted {$ref: "#/components/responses/Submitted"}
        default: *error
  /jobs/ids:
    get:
      summary: The ids of the jobs that GET /jobs would list, up to 200,000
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
      summary: The same jobs as CSV. Text that begins like a formula gets an apostrophe in front.
      parameters: *selection
      responses:
        "200": {description: The table, content: {text/csv: {schema: {type: string}}}}
        default: *error
  /preview:
    post:
      summary: What a submit form would submit, and how many slots could run it. Queues nothing.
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
          description: The description, the same in Python, and the number of jobs
          content:
            application/json:
              schema:
                type: object
                required: [description, code, jobs, fit]
                properties: {fit: {type: object, required: [slots, free, text]}}
        default: *error
  /pool:
    post:
      summary: Fetch and start the personal pool. GET /status has the progress.
      responses:
        "202": {$ref: "#/components/responses/Status"}
        default: *error
  /schedds/{schedd}/batches/{batch}:
    get:
      summary: One batch, with histograms and its ten largest groups of held, failed or idle jobs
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
      summary: One job, in the queue or out of it, with its whole ad
      parameters: [*schedd, &job {$ref: "#/components/parameters/job"}]
      responses:
        "200":
          description: The job
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Job"
                  - {type: object, required: [ad, expressions], properties: {ad: {type: object}, expressions: {type: array, description: The attributes whose text is an expression}}}
        default: *error
  /schedds/{schedd}/jobs/{job}/explanation:
    get:
      summary: Why the job is in its state, and what can be done
      parameters: [*schedd, *job]
      responses:
        "200":
          description: The explanation
          content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}
        default: *error
  /schedds/{schedd}/jobs/{job}/files:
    get:
      summary: The files that one of your own jobs wrote or returned
      parameters: [*schedd, *job]
      responses:
        "200":
          description: Each has name, path, size in bytes, and contents_path if Jupyter serves it
          content: {application/json: {schema: {type: object, required: [folder, files, note]}}}
        default: *error
  /schedds/{schedd}/jobs/{job}/timeline:
    get:
      summary: "Its events as [time, what, detail], and its use as [time, MB] and [time, CPUs]"
      parameters: [*schedd, *job]
      responses:
        "200":
          description: The timeline
          content: {application/json: {schema: {type: object, required: [events, memory, cpu]}}}
        default: *error
  /schedds/{schedd}/jobs/{job}/output/{stream}:
    get:
      summary: Part of the output of one of your own jobs
      parameters:
        - *schedd
        - *job
        - {name: stream, in: path, required: true, schema: {enum: [stdout, stderr]}}
        - name: offset
          in: query
          description: In bytes. A negative one counts from the end.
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
                reason: {type: string, description: For hold}
                force: {type: boolean, description: For remove}
                changes: {type: object, description: "For edit, as {\"request_memory\": \"4GB\"}"}
                fix: {type: string, description: "For fix: its name. Default: the first with no warning"}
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
      summary: The ads that a submit would queue. It takes a submit's describing fields.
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
      responses:
        "200":
          description: The ads and the warnings. For a DAG, `dag` has nodes, rescue and skipped.
          content: {application/json: {schema: {type: object, required: [jobs, warnings, dag]}}}
        default: *error
  /check:
    post:
      summary: The mistakes in a `description` or `file`, with `cwd`. No command in it is run.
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
      summary: The same, with a short job that looks from the inside, in `image` if that is given
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false, properties: {image: {type: string}}}
      responses: {"200": *report, default: *error}
  /schedds/{schedd}/jobs/{job}/dag:
    get:
      summary: The nodes of the DAG that this job manages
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
      summary: Resume it from its rescue file
      parameters: *of_dag
      responses:
        "201":
          description: The new manager's job
          content: {application/json: {schema: {type: object, required: [jobs, warnings]}}}
        default: *error
  /credentials/kerberos:
    get:
      summary: Your Kerberos ticket
      responses:
        "200": &ticket
          description: The ticket as it now is
          content: {application/json: {schema: {$ref: "#/components/schemas/Ticket"}}}
        default: *error
    put:
      summary: Sign in, or store a ticket. Refused over plain HTTP, except on loopback.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              description: It has one of password, keytab and cache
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
      summary: Destroy it, and take it back from jobs and kernels. `warnings` names those that still have it.
      responses: {"200": *ticket, default: *error}
  /credentials/kerberos/renew:
    post:
      summary: Renew it now
      responses: {"200": *ticket, default: *error}
  /credentials/kerberos/forward:
    post:
      summary: Pass it on to jobs that are queued or running
      responses:
        "200":
          description: What was done
          content: {application/json: {schema: {type: object, required: [message]}}}
        default: *error
  /runs:
    get:
      summary: The runs of Python work, newest first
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
      summary: One run
      parameters: [&run_name {name: run, in: path, required: true, schema: {type: string}}]
      responses:
        "200": &run
          description: The run as it is now
          content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
        default: *error
    delete:
      summary: Remove its jobs and delete its results, even if its schedd is gone
      parameters: [*run_name]
      responses:
        "200":
          description: It is deleted. A warning says that jobs may remain.
          content:
            application/json:
              schema:
                type: object
                required: [warnings]
                properties:
                  warnings: {type: array, items: {type: string}}
        default: *error
  /runs/{run}/cancel:
    post:
      summary: Remove its jobs, and keep the results so far
      parameters: [*run_name]
      responses: {"200": *run, default: *error}
  /runs/{run}/retry:
    post:
      summary: Run its failed inputs again, and those of held jobs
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
  /kernels:
    get:
      summary: Your kernels and shells that hold or await a slot, on this machine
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
        "204": {description: It is gone}
        default: *error
  /kernels/{kernel}/terminal:
    post:
      summary: Open a Jupyter terminal that runs in the kernel's slot
      parameters: [{name: kernel, in: path, required: true, schema: {type: string}}]
      responses:
        "201":
          description: Its name in Jupyter's own terminals API
          content:
            application/json:
              schema: {type: object, required: [name], properties: {name: {type: string}}}
        default: *error
  /room:
    post:
      summary: Whether a kernel of this size fits the pool. Nothing is changed.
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
                    description: About a small memory or time with no unit
                    type: array
                    items: {type: object, required: [field, text, answers, warning]}
        default: *error
  /profiles:
    get:
      summary: The kernelspecs of kernels in slots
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
      summary: Add or replace one, as `kernel add` does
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
                kernel: {type: string, description: An installed kernel to run in ipykernel's place}
      responses:
        "201":
          description: The profile, with `warnings`
          content: {application/json: {schema: {$ref: "#/components/schemas/Profile"}}}
        default: *error
  /profiles/{profile}:
    delete:
      summary: Remove one
      parameters: [{name: profile, in: path, required: true, schema: {type: string}}]
      responses:
        "204": {description: It is gone}
        default: *error
  /stream:
    get:
      summary: A websocket of changes
      description: >-
        Each message is a JSON object with a `type`. `schedds` has the shape of GET /schedds, and
        comes first and at each change of health. `jobs` has the changed rows in `jobs`; if `more`
        is true there were too many, so list again. `batch` has an `event`, finished or held, and
        the `batch`. `error` has the fields of an error, and is the last.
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
      description: Ask the schedds now, and not only when the next refresh is due
      schema: {type: boolean}
    constraint:
      name: constraint
      in: query
      description: A ClassAd expression. Each such request is a query to the schedds.
      schema: {type: string}
    key:
      name: Idempotency-Key
      in: header
      description: A repeat with the same key gets the first submit's jobs; another body gets 409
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
              form: {$ref: "#/components/schemas/Form", description: In place of all but `cwd`}
              items:
                type: [array, string]
                maxItems: 200000
                description: A list, or the path of a table. For a notebook, sets of parameters.
              cwd: {type: string, description: Where relative paths start. Default is the server's root.}
              name: {type: string}
              spool: {type: boolean, description: Default is true for a schedd on another machine}
              variables: {type: object, description: "Submit keys that are read before the rest. For a notebook, parameters as typed."}
              append: {type: object, description: Submit keys that have the last word}
              check: {type: boolean, description: Look for mistakes first}
              results_folder: {type: string, description: Where all of a job's new files come back to}
              afresh: {type: boolean, description: For a .dag file; ignore its rescue file}
              output: {type: string, description: For a notebook; where its executed copy goes}
              kernel: {type: string, description: For a notebook}
              image: {type: string, description: For a notebook}
              python: {type: string, description: For a notebook}
              forward_ticket: {type: boolean, description: Default is the setting of this name}
              reboot_safe: {type: boolean, description: Default is the setting of this name}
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
              personal: {type: [object, "null"], description: "As `pool status --json`, if that is the pool"}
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
              outputs: {type: array, items: {type: string}, description: Of a notebook's jobs}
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
              problems: *problems
  schemas:
    Error:
      type: object
      required: [code, message, hint]
      properties: {code: &text {type: string}, message: *text, hint: *text}
    Problem:
      description: A schedd, or "collector NAME", that could not be asked
      type: object
      required: [schedd, code, message, hint, advertised]
      properties: {schedd: *text, code: *text, message: *text, hint: *text, advertised: *counts,
                   pending: {type: boolean, description: It is slow and may still answer}}
    Job:
      description: Times are Unix seconds, and memory is in MB
      type: object
      required: [id, schedd, cluster, proc, status, owner, name, detail, failed, stale, in_queue]
      properties:
        id: *text
        schedd: *text
        cluster: &whole {type: integer}
        proc: *whole
        status: {enum: [idle, running, held, completed, removed, transferring, suspended]}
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
    Run:
      description: Its counts are of inputs, by state. Its size is in bytes.
      type: object
      required: [name, state, created, total, counts, size, text, batches, failures, notes]
      properties:
        name: *text
        id: *text
        kind: {enum: [map, cell, executor]}
        state: {enum: [active, held, finished, failed, cancelled]}
        more_failures: *whole
        changed_modules: {type: array, items: *text}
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
    Ticket:
      description: Times are Unix seconds. `note` says why a Negotiate sign-in brought no ticket.
      type: object
      required:
        [state, cache, principal, signed_in, starts, expires, renew_until, flags, time_left,
         summary, warning, hint, note]
      properties:
        state: {enum: [valid, expired, none, no_extra, no_kerberos]}
        forwarding: *text
        needed: {type: boolean, description: Something is known to need a ticket}
    Choices:
      description: What a kernel asks for, as the flags of `kernel add`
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
        submit: {type: object}
    Kernel:
      type: object
      required: [id, profile, notebook, job_id, state, summary, job, slot, usage, ticket]
      properties:
        id: *text
        profile: *text
        notebook: *maybe_text
        job_id: *text
        state: {enum: [queued, starting, running, unreachable, ended, away]}
        summary: *text
        problem: {type: [string, "null"], description: The error code of a failed restart}
        job: {oneOf: [{$ref: "#/components/schemas/Job"}, {type: "null"}]}
        slot:
          description: What is in force, as read inside. Memory is in MB, and null is no limit.
          type: [object, "null"]
          required:
            [host, cpus, memory, cgroup, cgroup_version, memory_limit, swap_limit, cpu_limit,
             cpus_allowed, runtime, image, folder, shared, confinement, limits, container]
          properties: {confinement: {enum: [cgroup, watchdog, not enforced]}}
        usage:
          description: The latest sample, in MB, busy CPUs and seconds
          type: [object, "null"]
          required: [memory, cpus, time_left, warning]
    Form:
      description: The submit form's fields, as typed
      type: object
      additionalProperties: false
      properties:
        {executable: *text, arguments: *text, name: *text, cpus: *text, memory: *text, disk: *text,
         gpus: *text, container: *text, inputs: *text, outputs: *text, items: *text, header: *flag,
         schedd: *text, forward_ticket: *flag, reboot_safe: *flag, own_folders: *flag}
