"""The manual's links and make targets, and the examples of the pages that span every topic."""

import re

import pytest
from support import ROOT, code_blocks, python

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"])
EXAMPLES = [
    pytest.param(code, id=f"{page}-{number}")
    for page in ("api", "from-uvloop", "contributing")
    for number, code in enumerate(code_blocks(f"docs/{page}.md"))
]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    links = re.findall(r'(?:\]\(|\b(?:src|href)=")([^\s)"]+)', re.sub(r"`[^`]*`", "", prose(page)))
    assert [link for link in links if ":" not in link and not resolves(page, link)] == []


def test_the_make_targets_in_the_manual_exist():
    rules = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("mk/*.mk")])
    targets = " ".join(re.findall(r"^\.PHONY: (.*)", rules, re.M)).split()
    named = re.findall(r"`make ([a-z][\w-]*)", "".join(page.read_text() for page in PAGES))
    assert "test" in named
    assert set(named) <= set(targets)


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, tmp_path, monkeypatch):
    for module in re.findall(r"^import (\w+)", code, re.M):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    python(code)
