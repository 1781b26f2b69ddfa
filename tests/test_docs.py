"""The manual's links."""

import re

from support import REPOSITORY


def test_the_docs_links_lead_somewhere():
    for page in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                # GitHub drops a title's punctuation from its anchor.
                words = [re.sub(r"[^\w -]", "", title.lower()) for title in titles]
                assert anchor in [title.replace(" ", "-") for title in words], anchor
