"""A pytest plugin: the short suite that `make test-newest` runs on the newest HTCondor daemons.

Each fix for a newer HTCondor in docs/versions.md has a test here, except for the subcodes of holds.
A starter sets those only with cgroups or disk limits, so tests/unit/test_diagnosis.py has them.
"""

import pytest

TESTS = {
    "tests/kerberos/test_forwarding.py": [
        # Chirp's config has moved, and a shadow refuses to send an empty file.
        "test_a_job_uses_its_ticket_which_shows_nowhere_else[none]",
    ],
    "tests/site/test_renewals.py": [
        "test_from_a_hub_that_spools_at_a_site_that_needs_a_proxy",  # It delegates the proxy.
    ],
    "tests/kernels/test_running_kernel.py": [
        "test_execute_input_and_interrupt[none]",
        "test_a_profile_may_choose_another_home",  # A starter replaces HOME.
    ],
    "tests/pool/test_explanations.py": ["test_a_cool_down"],
    "tests/pool/test_jobs.py": ["test_each_change_of_a_jobs_life_is_seen"],
    "tests/pool/test_rerun.py": [
        "test_a_batch_from_condor_submit_is_rerun_once_by_commands_that_race",
    ],
    "tests/pool/test_results.py": [
        # A starter ignores PostCmd, and a container in the job's own folder cannot see the ad.
        "test_results_come_back_from_a_container",
    ],
    "tests/pool/test_submit.py": ["test_two_queue_statements_make_all_their_jobs"],
    "tests/pool/test_upstream.py": [
        "test_the_pool_runs_the_release_under_test",
        "test_dag_nodes_that_are_done_without_a_job",  # An event names its node in an ad.
        "test_a_site_that_takes_one_queue_statement",
        "test_a_count_of_zero_makes_no_job",
        "test_a_job_that_is_released_while_it_is_still_leaving_its_slot",
        "test_jobs_that_cannot_start_hold_up_no_other",
        "test_a_site_that_offers_only_the_first_jobs",
        "test_a_spooled_job_that_has_checkpointed_returns_its_files",
        "test_a_maps_results_arrive_while_its_job_runs",  # Chirp's config has moved.
    ],
    "tests/site/test_rules.py": [
        "test_max_running_holds_without_late_materialization[hub-spooling-rules0]",
    ],
    "tests/site/test_shared_folders.py": ["test_a_dag_runs_from_a_hub_with_a_shared_disk[True]"],
    "tests/site/test_ssh_files.py": ["test_inputs_go_up_once_and_outputs_come_to_their_places"],
    "tests/site/test_steps.py": ["test_a_merge_that_runs_again_replaces_its_file"],
    "tests/tasks/test_maintenance.py": [
        "test_more_memory_needs_no_client_and_an_input_that_needs_too_much_fails_alone",
    ],
    "tests/tasks/test_map.py": ["test_closures_globals_and_local_modules_travel[host]"],
}
IDS = {f"{file}::{name}" for file, names in TESTS.items() for name in names}


def pytest_configure(config):
    config.addinivalue_line("markers", "newest: `make test-newest` runs this on the newest daemons")
    config.args = [str(config.rootpath / file) for file in TESTS]


@pytest.hookimpl(tryfirst=True)  # The option -m must see the marker.
def pytest_collection_modifyitems(items):
    # As on the command line, an id with no parameters stands for all of them.
    names = {item: {item.nodeid, item.nodeid.partition("[")[0]} for item in items}
    if gone := IDS.difference(*names.values()):
        raise pytest.UsageError(
            f"tests/newest.py lists tests that do not exist: {', '.join(sorted(gone))}. "
            "Correct their names there."
        )
    for item in items:
        if names[item] & IDS:
            item.add_marker("newest")


@pytest.fixture(scope="session", autouse=True)
def daemons_are_new(htcondor_version):
    assert htcondor_version >= (24,), "Set TEST_HTCONDOR to HTCondor 24 or newer."
