"""Gathers the manual's pages in the folder that Sphinx reads: python stage.py FOLDER.

The pages keep their places, so a link means the same as it does on a git host. Each file of source
code that they link to becomes a page too.
"""

import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = (
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "examples/*/README.md",
    "docs/*.md",
    "docs/reference/**/*.*",
)
LANGUAGES = {".py": "python", ".pyi": "python", ".cc": "cpp", ".h": "cpp", ".sh": "bash"}
LINK = re.compile(r"\]\(([^):#]+)[)#]")


def front_page() -> str:
    """The README, with the pages that its table of the manual lists as the site's menu."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    for caption, cell in re.findall(r"^\| (\w.*?) \| (.*) \|$", readme.split("## Manual")[1], re.M):
        entries = "".join(f"{t} <{page}>\n" for t, page in re.findall(r"\[(.*?)\]\((.*?)\)", cell))
        readme += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"
    return readme


def listing(source: Path) -> str:
    return (
        f"---\norphan: true\nnosearch: true\n---\n# `{source.relative_to(ROOT)}`\n\n"
        f"````{LANGUAGES[source.suffix]}\n{source.read_text(encoding='utf-8')}````\n"
    )


def stage(folder: Path) -> None:
    def place(path: Path) -> Path:
        staged = folder / path.relative_to(ROOT)
        staged.parent.mkdir(parents=True, exist_ok=True)
        return staged

    pages = [page for pattern in PAGES for page in ROOT.glob(pattern)]
    for page in [ROOT / "README.md", *pages]:
        for link in LINK.findall(page.read_text(encoding="utf-8")):
            target = (page.parent / link).resolve()
            # Sphinx reports any other link that leads nowhere.
            if not target.is_file() or target.suffix == ".md":
                continue
            if target.suffix in LANGUAGES:
                Path(f"{place(target)}.md").write_text(listing(target), encoding="utf-8")
            else:
                shutil.copy(target, place(target))
    for page in pages:
        shutil.copy(page, place(page))
    (folder / "index.md").write_text(front_page(), encoding="utf-8")


if __name__ == "__main__":
    stage(Path(sys.argv[1]))
