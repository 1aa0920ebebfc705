# SPDX-License-Identifier: LGPL-2.1-or-later
"""The manual and the cover letters, checked against nsevctl's help, the patch series and each other."""

import re

from harness import TOP, help_commands, help_options

PAGES = {path: path.read_text() for pattern in ("*.md", "docs/*.md", "examples/**/*.md", "*-patches/**/*.md")
         for path in TOP.glob(pattern)}


def test_every_command_is_in_the_table():
    cells = re.findall(r"^\| (.*?) \|", PAGES[TOP / "docs/nsevctl.md"].split("\n## ")[0], re.MULTILINE)
    assert sorted(re.findall(r"`([a-z][a-z -]*[a-z])", "".join(cells))) == sorted(help_commands())


def test_every_option_is_on_some_page():
    options = {option for command in help_commands() for option in help_options(command)}
    assert "--host" in options and options <= set(re.findall(r"--[a-z0-9-]+", "".join(PAGES.values())))


def anchors(text):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [(page, (page.parent / path).resolve() if path else page, anchor) for page, text in PAGES.items()
             for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text)]
    assert links and [(page.name, target.name, anchor) for page, target, anchor in links
                      if not target.exists() or (anchor and anchor not in anchors(PAGES[target]))] == []


def test_the_readme_lists_every_page():
    table = PAGES[TOP / "README.md"].split("\n## Documentation\n")[1]
    assert [page.name for page in (TOP / "docs").glob("*.md") if f"(docs/{page.name})" not in table] == []


def test_each_cover_letter_accounts_for_every_patch():
    series = list(TOP.glob("*-patches/**/series"))
    assert series
    for listing in series:
        ranges = re.findall(r"^\| (\d{4})(?:-(\d{4}))? \|", PAGES[listing.with_name("README.md")], re.MULTILINE)
        covered = [number for first, last in ranges for number in range(int(first), int(last or first) + 1)]
        assert covered == [int(name[:4]) for name in listing.read_text().split()], listing
