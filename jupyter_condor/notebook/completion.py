"""Completion of submit keys in a %%condor_submit cell."""

from __future__ import annotations

import re

from IPython.core.completer import (
    CompletionContext,
    SimpleCompletion,
    SimpleMatcherResult,
    context_matcher,
)

_KEYS = """
accounting_group accounting_group_user allowed_execute_duration allowed_job_duration arguments
batch_name checkpoint_exit_code concurrency_limits container_image container_target_dir
deferral_time docker_image encrypt_input_files environment error executable getenv grid_resource
gpus_minimum_capability gpus_minimum_memory hold initialdir input job_lease_duration
job_max_vacate_time kill_sig leave_in_queue log max_idle max_materialize max_retries nice_user
notification notify_user on_exit_hold on_exit_hold_reason on_exit_remove output output_destination
periodic_hold periodic_hold_reason periodic_release periodic_remove preserve_relative_paths
priority queue rank request_cpus request_disk request_gpus request_memory require_gpus requirements
retry_until should_transfer_files stream_error stream_output success_exit_code
transfer_checkpoint_files transfer_container transfer_executable transfer_input_files
transfer_output_files transfer_output_remaps universe use_oauth_services when_to_transfer_output
x509userproxy
"""


@context_matcher(identifier="jupyter_condor.submit_keys")
def submit_keys(context: CompletionContext) -> SimpleMatcherResult:
    typed = re.fullmatch(r"\s*(\w*)", context.text_until_cursor)
    if not (
        typed and context.cursor_line and context.full_text.lstrip().startswith("%%condor_submit")
    ):
        return {"completions": []}
    keys = [key for key in _KEYS.split() if key.startswith(typed[1].lower())]
    found = [SimpleCompletion(key, type="keyword") for key in keys]
    return {"completions": found, "suppress": True, "matched_fragment": typed[1]}
