"""The size of the million-kernel export's report, and how soon it can be used.

    python benchmarks/report.py [--work FOLDER]

It needs ../shared and chromium. The page is timed from its request until it is drawn, beside an empty page.
The export repeats one step, which would pack far better than a real run, so its times are first made to vary.
"""

import argparse
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from playwright.sync_api import Page, sync_playwright
from whole_processes import PYPROF, Bench, run

REPEATS = 5
DRAWN = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def vary_times(source: Path, copy: Path) -> None:
    """Each kernel and launch call loses up to a tenth at each end."""
    shutil.copyfile(source, copy)
    with closing(sqlite3.connect(copy)) as database, database:
        database.execute("PRAGMA journal_mode = OFF")
        for table in ("CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_RUNTIME"):
            head, tail = (
                f"rowid * rowid % {prime} % ((end - start) / 10 + 1)" for prime in (1000003, 999983)
            )
            database.execute(f"UPDATE {table} SET start = start + {head}, end = end - {tail}")


def seconds(page: Page, act: Callable[[], object]) -> float:
    started = time.perf_counter()
    act()
    page.evaluate(DRAWN)
    return time.perf_counter() - started


def visit(page: Page, report: Path, empty: Path) -> dict[str, float]:
    def load(path: Path) -> None:
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]", state="attached")

    def click(name: str) -> None:
        page.get_by_role("button", name=name, exact=True).first.dispatch_event("click")

    return {
        "an empty page": seconds(page, lambda: load(empty)),
        "ready to use": seconds(page, lambda: load(report)),
        "zooming in": seconds(page, lambda: click("Zoom in")),
        "searching": seconds(page, lambda: page.fill("#search", "sgemm")),
        "another scope": seconds(page, lambda: click("Whole capture")),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "pyprof-benchmarks"))
    bench = Bench(parser.parse_args().work.resolve(), REPEATS)
    chromium = shutil.which("chromium") or shutil.which("google-chrome") or sys.exit("needs chromium on PATH")
    repeated = bench.repeated("nsys/transformer-train-a100.sqlite", 274)
    trace = bench.made(f"varied-{repeated.name}", lambda path: vary_times(repeated, path))
    report, empty = bench.work / "report.html", bench.work / "empty.html"
    empty.write_text("<body data-ready>")
    plain, writing = run([*PYPROF, "summary", trace]), run([*PYPROF, "report", trace, "-o", report])
    print(f"{trace.name}: the report is {report.stat().st_size / 1e6:.2f} MB")
    print(f"  {'writing it':<16}{writing}: {writing.seconds / plain.seconds:.2f} times the summary's time")
    with sync_playwright() as playwright:
        browser, visits = playwright.chromium.launch(executable_path=chromium), []
        for _ in range(REPEATS):
            page = browser.new_page()
            visits.append(visit(page, report, empty))
            page.close()
    for name in visits[0]:
        print(f"  {name:<16}{statistics.median(each[name] for each in visits):.2f} s")


if __name__ == "__main__":
    main()
