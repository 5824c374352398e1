"""Prints the numbers of test cases that passed, failed and were skipped in one Bazel run.

Usage: count_tests.py EVENTS, a file written by Bazel's --build_event_json_file.
"""

import json
import sys
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def main() -> None:
    passed = failed = skipped = 0
    for line in Path(sys.argv[1]).read_text().splitlines():
        for output in json.loads(line).get("testResult", {}).get("testActionOutput", []):
            if output["name"] != "test.xml":
                continue
            report = ElementTree.parse(unquote(urlparse(output["uri"]).path))
            for case in report.iter("testcase"):
                if case.find("failure") is not None or case.find("error") is not None:
                    failed += 1
                elif case.find("skipped") is not None:
                    skipped += 1
                else:
                    passed += 1
    print(passed, failed, skipped)


if __name__ == "__main__":
    main()
