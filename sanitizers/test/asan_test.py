#!/usr/bin/env python3
"""What follows an ASan report: the context, and stacks with names that start in the program."""

from cases import PATH, CaseTest, main

ALLOCATED = (
    r"allocated here:\n(.* in Memory\w+ .*\.h:.*\n)?.* in allocate_chunk .*planted\.c:\d+.*\n"
    r"(.*\n)*? +#\d+ .* in prepare "
)
RELEASED = r" here:\n(.* in resize .*\n)?.* in release_chunk .*planted\.c:\d+.*\n.* in stale "


class FollowUpTest(CaseTest):
    def test_a_stale_use_shows_the_free_and_the_allocation(self):
        start = ["use-after-poison", "in read_byte", f'memory context "{PATH}"']
        by_reset = "freed by a reset or delete" + RELEASED
        self.assert_reports(
            {
                "stale read pfree AllocSet later": [*start, "freed" + RELEASED, ALLOCATED],
                "stale read repalloc large": [*start, "freed" + RELEASED, ALLOCATED],
                "stale read reset cursor": [*start, by_reset, ALLOCATED],
                "stale read delete Slab later": [*start, by_reset, ALLOCATED],
            },
            names=True,
        )

    def test_an_overrun_and_a_double_free_show_the_allocation(self):
        self.assert_reports(
            {
                "past write aligned": ["use-after-poison", "which is live", ALLOCATED],
                "free_twice Generation": ["double pfree", "freed here:", ALLOCATED],
            },
            names=True,
        )


main()
