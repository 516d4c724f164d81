#!/usr/bin/env python3
"""Checks the benchmark's arithmetic, verdicts and page on made-up samples."""

import sys
import unittest
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from driver import chart, measure, report  # noqa: E402
from driver.allocators import Library  # noqa: E402
from driver.comparison import Samples  # noqa: E402
from driver.needs import ROOT, BenchError  # noqa: E402
from driver.suites import SUITES, Subject  # noqa: E402
from driver.targets import TARGETS, verdicts  # noqa: E402


def made_up(time_of, suites=SUITES):
    comparisons = [each for name in suites for each in SUITES[name](Subject(Library()))]
    for comparison in comparisons:
        for job in comparison.jobs():
            time = time_of(job)
            rounds = [[time * 2, time], [time * 1.1], [time * 1.5]]
            comparison.samples[job] = Samples(rounds, [defaultdict(lambda: 1.0)])
    return comparisons


def peers_take(time):
    return lambda job: 1.0 if job.allocator.library else time


def results(comparisons, start):
    return [(v.measured, v.result) for v in verdicts(comparisons) if v.measure.startswith(start)]


class ReportTest(unittest.TestCase):
    def test_there_are_28_shared_workloads(self):
        (shared,) = made_up(peers_take(2), ["shared"])
        self.assertEqual(len(shared.rows), 28)

    def test_a_cell_gives_the_best_pass_and_the_spread(self):
        (shared,) = made_up(peers_take(2), ["shared"])
        self.assertRegex(report.table(shared), r"\| mix +(\| +1.00 ±10% ){2}\| +2.00 ±10% \|")

    def test_a_peer_is_shown_in_its_fastest_way(self):
        (shared,) = made_up(lambda job: 3 if "pool" in job.allocator.name else 7, ["shared"])
        self.assertEqual(shared.values("mix")["talloc"], 3)

    def test_a_mean_is_met_or_missed_by_its_bound(self):
        self.assertEqual(
            results(made_up(peers_take(1.5)), "Speed over PostgreSQL's"),
            [("1.500", "met"), ("1.500", "missed"), ("1.500", "missed")],
        )

    def test_one_slow_workload_misses_and_is_named(self):
        def time_of(job):
            return 4 if job.allocator.library and job.task.workload == "grow" else 2

        for verdict in results(made_up(time_of), "Time over the fastest"):
            self.assertEqual(verdict, ("1.00 to 2.00; misses: grow", "missed"))

    def test_every_speed_target_points_the_right_way(self):
        suites = ["shared", "exported", "cursor", "programs"]
        for time, expected in ((3, "met"), (0.3, "missed")):
            for verdict in verdicts(made_up(peers_take(time), suites)):
                if "peak" not in verdict.measure and "our Bump" not in verdict.measure:
                    self.assertEqual(verdict.result, expected, verdict.measure)

    def test_a_target_is_not_judged_without_its_peer(self):
        (shared,) = made_up(peers_take(2), ["shared"])
        for job in [job for job in shared.samples if job.allocator.name == "APR"]:
            del shared.samples[job]
            shared.missing[job] = "libapr"
        self.assertEqual(
            results([shared], "Time over the fastest")[0], ("missing: libapr", "not measured")
        )

    def test_a_target_is_not_judged_on_part_of_its_rows(self):
        (shared,) = made_up(peers_take(2), ["shared"])
        shared.complete = False
        self.assertEqual(verdicts([shared]), [])

    def test_allocators_must_agree_on_a_programs_result(self):
        (programs,) = made_up(peers_take(2), ["programs"])
        measure.check_results_agree(programs)
        next(iter(programs.samples.values())).answers[0]["checksum"] = 2
        with self.assertRaisesRegex(BenchError, "different results"):
            measure.check_results_agree(programs)

    def test_the_page_has_a_place_for_every_table(self):
        comparisons = made_up(peers_take(2))
        judged = verdicts(comparisons)
        self.assertEqual(len(judged), len(TARGETS))
        sections = {each.key: report.table(each) for each in comparisons}
        sections |= {"targets": report.target_table(judged), "machine": "A machine.\n"}
        page = report.fill_page((ROOT / "docs/performance.md").read_text("utf-8"), sections)
        for text in sections.values():
            self.assertIn(text, page)
        self.assertEqual(report.fill_page(page, sections), page)
        with self.assertRaisesRegex(BenchError, "differ in: extra"):
            report.fill_page(page, sections | {"extra": ""})

    def test_the_charts_bars_are_in_proportion(self):
        (shared,) = made_up(peers_take(2), ["shared"])
        svg = ElementTree.fromstring(chart.draw(shared))
        widths = {
            style: {float(bar.get("width")) for bar in svg.findall(f"{{*}}rect[@class='{style}']")}
            for style in ("mcxt", "peer")
        }
        self.assertEqual(len(widths["peer"]), 1)
        self.assertEqual({2 * width for width in widths["mcxt"]}, widths["peer"])


if __name__ == "__main__":
    unittest.main()
