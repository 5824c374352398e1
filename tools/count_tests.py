"""Prints the numbers of test cases that passed, failed and were skipped in one Bazel run.

Each reason for a skip goes to the standard error, with its count.

Usage: count_tests.py EVENTS, a file written by Bazel's --build_event_json_file.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def main() -> None:
    passed = failed = 0
    skipped: Counter[str] = Counter()
    for line in Path(sys.argv[1]).read_text().splitlines():
        event = json.loads(line)
        target = event["id"].get("testResult", {}).get("label")
        for output in event.get("testResult", {}).get("testActionOutput", []):
            if output["name"] != "test.xml":
                continue
            report = ElementTree.parse(unquote(urlparse(output["uri"]).path))
            for case in report.iter("testcase"):
                if case.find("failure") is not None or case.find("error") is not None:
                    failed += 1
                elif (skip := case.find("skipped")) is not None:
                    skipped[f"{target}: {skip.get('message')}"] += 1
                else:
                    passed += 1
    for reason, count in sorted(skipped.items()):
        print(f"skipped {count} in {reason}", file=sys.stderr)
    print(passed, failed, skipped.total())


if __name__ == "__main__":
    main()
