"""Links between the Markdown files, and the manual's paths in other files, lead somewhere."""

import functools
import re
import subprocess
from urllib.parse import unquote, urlsplit

from harness import ROOT
from markdown_it import MarkdownIt


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def files():
    listing = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    return [ROOT / name for name in listing.split("\0") if (ROOT / name).is_file()]


def links(page):
    """Yield each relative link as written, the path that it leads to, and its anchor."""
    for token in (child for block in tokens(page) for child in block.children or []):
        address = token.attrGet("href") or token.attrGet("src")
        if address and not (url := urlsplit(address)).scheme:
            yield address, (page.parent / unquote(url.path)).resolve() if url.path else page, unquote(url.fragment)


def anchors(page):
    """Return the anchors that GitHub gives the headings, and those that the page sets itself."""
    found = set(re.findall(r'<a id="([^"]+)"', page.read_text()))
    for opening, inline in zip(tokens(page), tokens(page)[1:]):
        if opening.type == "heading_open":
            title = "".join(child.content for child in inline.children if child.type in ("text", "code_inline"))
            slug = anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{slug}-{repeats}"
            found.add(anchor)
    return found


def broken_links(page):
    return [
        address
        for address, target, anchor in links(page)
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target))
    ]


def test_a_missing_file_or_anchor_is_found(tmp_path):
    page = tmp_path / "a.md"
    good = "[a](#the---gpus-flag) [b](a.md#the---gpus-flag-1) [c](https://example.com/b.md) `[d](code.md)`"
    bad = "[e](b.md) ![f](b.png) [g](#comment)"
    page.write_text(f"# The `--gpus` flag\n## The --gpus flag\n```\n# comment\n```\n{good} {bad}\n")
    assert broken_links(page) == ["b.md", "b.png", "#comment"]


def test_every_relative_link_and_anchor_resolves():
    pages = [path for path in files() if path.suffix == ".md"]
    assert ROOT / "README.md" in pages
    assert [f"{page.relative_to(ROOT)}: {address}" for page in pages for address in broken_links(page)] == []


def test_every_page_of_the_manual_that_a_file_names_exists():
    named = {
        (str(path.relative_to(ROOT)), name)
        for path in files()
        for name in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", path.read_text(errors="replace"))
    }
    assert named and sorted(each for each in named if not (ROOT / each[1]).exists()) == []


def test_the_table_of_contents_lists_every_page():
    contents = ROOT / "docs/README.md"
    listed = {target for _address, target, _anchor in links(contents)}
    assert set(ROOT.glob("docs/**/*.md")) - listed - {contents} == set()
