"""What a worker tells the supervisor through shared memory, so that an input costs no message."""

from __future__ import annotations

import mmap

LOADING, WAITING, WORKING, EXITING, DISK_FULL = range(5)
# The places of the numbers:
STAGE = 0
STARTED = 1  # The place in the share of the input that was started last,
STARTED_AT = 2  # the time of that,
TRIED = 3  # and how often that input was tried before.
FINISHED = 4  # The place after the last input that has its outcome in the journal,
JOURNAL_SIZE = 5  # and where that outcome ends.
SUCCEEDED = 6  # The number of inputs.
LONGEST = 7  # The seconds of the slowest input.
PRINTED = 8  # For stdout and then stderr, where the output of the current input starts.


def new() -> memoryview[float]:
    return memoryview(mmap.mmap(-1, 8 * (PRINTED + 2))).cast("d")
