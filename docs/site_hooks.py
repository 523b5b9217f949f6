"""MkDocs hooks that add the README, the changelog and each source file that a page links to."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

DOCS = Path(__file__).resolve().parent
_BESIDE_DOCS = {DOCS.parent / "README.md": "index.md", DOCS.parent / "CHANGELOG.md": "changelog.md"}
_LOCAL_LINK = re.compile(r"(?<=\]\()(?!https?:|#)[^)#\s]+")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for source, name in _BESIDE_DOCS.items():
        files.append(File.generated(config, name, abs_src_path=str(source)))
    pages = (*_BESIDE_DOCS, *DOCS.glob("*.md"))
    linked = {(page.parent / link).resolve() for page in pages for link in _LOCAL_LINK.findall(_text(page))}
    for source in sorted(linked - set(_BESIDE_DOCS)):
        if source.exists() and not source.is_relative_to(DOCS):
            files.append(File.generated(config, _name_in_site(source), content=_listing(source)))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    if not page.file.abs_src_path:
        return markdown
    folder = Path(page.file.abs_src_path).parent
    return _LOCAL_LINK.sub(lambda link: _name_in_site((folder / link[0]).resolve()), markdown)


def _name_in_site(file: Path) -> str:
    if file.is_relative_to(DOCS):
        return file.relative_to(DOCS).as_posix()
    return _BESIDE_DOCS.get(file) or f"source/{file.relative_to(DOCS.parent).as_posix()}.md"


def _listing(source: Path) -> str:
    shown = sorted(source.glob("*.py")) if source.is_dir() else [source]
    blocks = (
        f"# `{file.relative_to(DOCS.parent)}`\n\n`````{file.suffix[1:]}\n{_text(file)}\n`````\n" for file in shown
    )
    return "---\nsearch: {exclude: true}\n---\n" + "\n".join(blocks)


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8")
