"""The manual's links and names, held against the repository and the product."""

import re
import shlex

import pytest

import pyprof
from pyprof.cli.main import COMMANDS
from pyprof.fixes.catalogue import CATALOGUE
from pyprof.model.marker import decode_marker
from pyprof.model.tables import SIDE_TABLES, WORK
from pyprof.prof.hardware.device_file import read_devices
from tests.conftest import ROOT
from tests.manual import PAGES, blocks, inline_code, prose

DOCS = ROOT / "docs"
OTHER_PROGRAMS_FLAGS = {
    *("--cap-add", "--profile-from-start", "--cuda-graph-trace", "--pytorch"),
    *("--runtime-trace", "--output-format", "--gpu-metrics-devices"),
    *("--enforce-eager", "--disable-prefill-cuda-graph", "--disable-decode-cuda-graph"),
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def links(page):
    targets = re.findall(r"\]\(([^)]+)\)", prose(page))
    return [target.partition("#")[::2] for target in targets if "://" not in target]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_and_anchors_resolve(page):
    for file, anchor in links(page):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    assert {ROOT / file for file, _ in links(readme)} >= set(PAGES) - {readme}


def test_the_source_names_only_pages_that_exist():
    folders = ("pyprof", "tests", "tools", "benchmarks", "examples")
    files = [
        file for folder in folders for file in (ROOT / folder).rglob("*") if file.suffix in (".py", ".yaml")
    ]
    named = {name for file in files for name in re.findall(r"\bdocs/([\w-]+\.md)", file.read_text())}
    assert "devices.md" in named
    assert [name for name in named if not (DOCS / name).exists()] == []


@each_page
def test_files_and_targets_in_the_text_exist(page):
    for code in inline_code(page):
        for module in re.findall(r"-m (benchmarks\.\w+)", code):
            code += f" {module.replace('.', '/')}.py"
        for file in re.findall(r"\b(?:benchmarks|examples|tests|tools)/[\w/]+\.py", code):
            source = (ROOT / file).read_text()
            assert all(f'"{flag}"' in source for flag in re.findall(r"--[\w-]+", code)), code
        if code.startswith("make "):
            assert f"\n{shlex.split(code)[1]}:" in (ROOT / "Makefile").read_text(), code


def test_flags_in_the_text_exist(cli):
    ours = {flag for name in COMMANDS for flag in re.findall(r"--[\w-]+", cli(name, "--help").stdout)}
    ours |= {
        flag for file in ROOT.glob("examples/*.py") for flag in re.findall(r'"(--[\w-]+)"', file.read_text())
    }
    spans = [code for page in PAGES for code in inline_code(page) if "benchmarks" not in code]
    assert {flag for code in spans for flag in re.findall(r"--[\w-]+", code)} - ours <= OTHER_PROGRAMS_FLAGS


def test_every_command_function_and_finding_is_there():
    named = {word for page in PAGES for code in inline_code(page) for word in re.findall(r"[\w-]+", code)}
    findings = [fix.id for fix in CATALOGUE]
    assert {*COMMANDS, *pyprof.__all__, *findings} - named == set()


def test_every_column_and_stored_field_is_there(cli):
    columns = re.search(r"or all: (.*?) \(default", " ".join(cli("prof", "--help").stdout.split()))[1]
    assert set(columns.split(", ")) - set(inline_code(DOCS / "columns.md")) == set()
    assert {*WORK, *SIDE_TABLES} - set(inline_code(DOCS / "formats.md")) == set()


def test_the_examples_of_formats_open(tmp_path):
    (tmp_path / "lab.yaml").write_text(dict(blocks(DOCS / "devices.md"))["yaml"])
    (device,) = read_devices(str(tmp_path / "lab.yaml"))
    assert (device.name, device.gb_per_s) == ("Lab card", 1555)
    marker = decode_marker(dict(blocks(DOCS / "formats.md"))["text"].strip())
    assert (marker.path, marker.signature.args[0].shape) == ("act", (64, 84))
