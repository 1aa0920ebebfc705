# SPDX-License-Identifier: LGPL-2.1-or-later
"""The pages under docs/, held to nsevctl's help and to each other."""

import re

from harness import TOP, nsevctl

PAGES = {path: path.read_text() for path in [TOP / "README.md", TOP / "NEWS.md", *(TOP / "docs").glob("*.md")]}


def commands():
    return re.findall(r"^  ([a-z][a-z-]*(?: [a-z][a-z-]*)?) ", nsevctl("--help").stdout, re.MULTILINE)


def test_every_command_is_in_the_table():
    cells = re.findall(r"^\| (.*?) \|", PAGES[TOP / "docs/nsevctl.md"].split("\n## ")[0], re.MULTILINE)
    assert sorted(re.findall(r"`([a-z][a-z -]*[a-z])", "".join(cells))) == sorted(commands())


def test_every_option_is_on_some_page():
    options = {option for command in commands()
               for option in re.findall(r"^  (--\S+)", nsevctl(*command.split(), "--help").stdout, re.MULTILINE)}
    assert "--host" in options and options <= set(re.findall(r"--[a-z0-9-]+", "".join(PAGES.values())))


def anchors(text):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [(page, (page.parent / path).resolve() if path else page, anchor) for page, text in PAGES.items()
             for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text)]
    assert links and [(page.name, target.name, anchor) for page, target, anchor in links
                      if not target.exists() or (anchor and anchor not in anchors(PAGES[target]))] == []
