"""Runs in Tempest's own environment, and writes down each test's outcome.

Usage: runner.py PACKAGE REGEX OUTCOMES_FILE
"""

import json
import re
import sys
import unittest
from pathlib import Path


class Outcomes(unittest.TestResult):
    passed = 0

    def addSuccess(self, test):  # noqa: N802
        self.passed += 1
        print(".", end="", flush=True)


def flatten(suite):
    for each in suite:
        yield from flatten(each) if isinstance(each, unittest.TestSuite) else [each]


package, regex, file = sys.argv[1:]
tests = [test for test in flatten(unittest.TestLoader().discover(package)) if re.search(regex, test.id())]
outcomes = Outcomes()
unittest.TestSuite(tests).run(outcomes)
print()

# A class that is skipped whole is reported once, under the name `setUpClass (CLASS)`.
skipped = []
for test, reason in outcomes.skipped:
    whole = re.fullmatch(r"setUpClass \((.*)\)", test.id())
    skipped += [reason] * (sum(each.id().startswith(f"{whole[1]}.") for each in tests) if whole else 1)
failed = [(test.id(), details) for test, details in outcomes.failures + outcomes.errors]
Path(file).write_text(json.dumps({"passed": outcomes.passed, "skipped": skipped, "failed": failed}))
