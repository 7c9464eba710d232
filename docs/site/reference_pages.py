"""An MkDocs hook that writes the API reference: a page for each public module, from its `__all__`.

The packages load their names lazily, which a reader of source cannot follow. So they are imported
here, and mkdocstrings is given the place where each name is defined.
"""

import inspect
import json

import griffe
from mkdocs.structure.files import File

import jaxrl_vp


def on_files(files, config):
    reference = next(entry["API reference"] for entry in config.nav if "API reference" in entry)
    documented = set()
    for name, module in namespaces("vp", jaxrl_vp):
        text = page_of(name, module, documented)
        files.append(File.generated(config, f"api/{name}.md", content=text))
        reference.append({name: f"api/{name}.md"})


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "api.md":
        return markdown
    rows = [(f"[`{name}`](api/{name}.md)", summary(x)) for name, x in namespaces("vp", jaxrl_vp)]
    return f"{markdown}\n## Modules\n\n{table('Module', rows)}"


def public(module):
    """A module's `__all__`, or else the functions and classes that it defines."""
    own = [k for k, x in vars(module).items() if getattr(x, "__module__", "") == module.__name__]
    names = getattr(module, "__all__", own)
    return {name: getattr(module, name) for name in names if not name.startswith("_")}


def namespaces(name, module):
    yield name, module
    for key, member in public(module).items():
        if inspect.ismodule(member):
            yield from namespaces(f"{name}.{key}", member)


def page_of(name, module, documented):
    """A table of the module's names, then the entries of those that have none on another page."""
    rows, entries = [], []
    for key, member in sorted(public(module).items(), key=lambda item: item[0].lower()):
        if inspect.ismodule(member):
            continue
        is_code = inspect.isclass(member) or inspect.isroutine(member)
        path = f"{member.__module__}.{member.__name__}" if is_code else f"{module.__name__}.{key}"
        rows.append((f"[`{key}`][{path}]", summary(member) if is_code else ""))
        if path not in documented:
            documented.add(path)
            options = {
                "heading": f"{name}.{key}",
                "toc_label": key,
                "show_if_no_docstring": not is_code,
                "inherited_members": not hasattr(member, "update"),  # a learner's are its workings
            }
            entries.append(f"::: {path}\n    options: {json.dumps(options)}")
    return "\n\n".join([f"# {name}", inspect.getdoc(module), table("Name", rows), *entries])


def summary(thing):
    return (inspect.getdoc(thing) or "").partition("\n\n")[0].replace("\n", " ").replace("|", r"\|")


def table(title, rows):
    return "".join(f"| {a} | {b} |\n" for a, b in [(title, "Purpose"), ("---", "---"), *rows])


class PytreesAreDataclasses(griffe.Extension):
    """Give a `@pytree` class the signature, with its defaults, that a dataclass would have."""

    def on_class_members(self, *, cls, **_):
        if not any(each.callable_path.endswith(".pytree") for each in cls.decorators):
            return
        dataclass = griffe.ExprName("dataclasses.dataclass")
        cls.decorators.append(griffe.Decorator(dataclass, lineno=None, endlineno=None))
        for name, member in cls.members.items():
            value = member.value if member.is_attribute else None
            if isinstance(value, griffe.ExprCall) and value.canonical_path.endswith(".static"):
                value.function = griffe.ExprName("dataclasses.field")
            elif isinstance(value, griffe.ExprName) and value.name.isupper():
                member.value = repr(griffe.dynamic_import(f"{cls.path}.{name}"))  # a constant
