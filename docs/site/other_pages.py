"""An MkDocs hook that lists under "Guides" every page that the navigation does not name."""

from mkdocs.plugins import event_priority


@event_priority(50)  # before the generated pages are added
def on_files(files, config):
    sections = {title: pages for entry in config.nav for title, pages in entry.items()}
    listed = set(pages_in(config.nav))
    sections["Guides"] += [
        x.src_uri for x in files.documentation_pages() if x.src_uri not in listed
    ]


def pages_in(entry):
    if isinstance(entry, str):
        yield entry
    else:
        for inner in entry.values() if isinstance(entry, dict) else entry:
            yield from pages_in(inner)
