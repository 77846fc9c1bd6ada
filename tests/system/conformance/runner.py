"""Runs in Tempest's own environment, and writes down each test's outcome.

Usage: runner.py "PACKAGE..." REGEX REGEX SHARD/SHARDS LEFT_OUT_AS_JSON OUTCOMES_FILE
"""

import json
import re
import sys
import unittest
from pathlib import Path


class Outcomes(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.passed = []

    def addSuccess(self, test):  # noqa: N802
        self.passed.append(test.id())
        print(".", end="", flush=True)

    def addFailure(self, test, error):  # noqa: N802
        super().addFailure(test, error)
        self._announce(test)

    def addError(self, test, error):  # noqa: N802
        super().addError(test, error)
        self._announce(test)

    def _announce(self, test):
        """A whole suite takes long."""
        print(f"\nFAILED {test.id()}", flush=True)


def flatten(suite):
    for each in suite:
        yield from flatten(each) if isinstance(each, unittest.TestSuite) else [each]


packages, *regexes, share, left_out, file = sys.argv[1:]
found = flatten(unittest.TestLoader().discover(package) for package in packages.split())
tests = [test for test in found if all(re.search(each, test.id()) for each in regexes)]
shard, shards = map(int, share.split("/"))
tests, skipped = tests[shard::shards], []
for unwanted, reason in json.loads(left_out).items():
    skipped += [reason for test in tests if re.search(unwanted, test.id())]
    tests = [test for test in tests if not re.search(unwanted, test.id())]
outcomes = Outcomes()
unittest.TestSuite(tests).run(outcomes)

# A class that is skipped whole is reported once, under the name `setUpClass (CLASS)`.
for test, reason in outcomes.skipped:
    whole = re.fullmatch(r"setUpClass \((.*)\)", test.id())
    skipped += [reason] * (sum(each.id().startswith(f"{whole[1]}.") for each in tests) if whole else 1)
failed = [(test.id(), details) for test, details in outcomes.failures + outcomes.errors]
Path(file).write_text(json.dumps({"passed": outcomes.passed, "skipped": skipped, "failed": failed}))
