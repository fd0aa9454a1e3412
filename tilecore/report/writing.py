"""Chapters as Markdown, or as one HTML file that needs nothing else."""

import base64
import re
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from tilecore.report.document import Block, Bullets, Chapter, Code, Picture, Table
from tilecore.report.study import Study
from tilecore.report.text import printable
from tilecore.values.errors import InputError
from tilecore.values.files import write_atomically

INSTALL_HINT = "pip install 'tilecore[report]'"
_MARKUP = re.compile(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:\[]|^[#+=-]|(?<=^\d)[.)]")


def can_draw() -> bool:
    return find_spec("matplotlib") is not None


def is_html(path: Path) -> bool:
    """Refuses a name that says neither, and HTML without the extra."""
    suffix = path.suffix.lower()
    if suffix not in (".md", ".markdown", ".html", ".htm"):
        raise InputError(f"--out takes a .md or an .html file, not {path}")
    if suffix.startswith(".htm") and not can_draw():
        raise InputError(f"HTML needs the report extra: {INSTALL_HINT}")
    return suffix.startswith(".htm")


def pictures_of(study: Study) -> list[Picture]:
    if not (study.report.ok and can_draw()):
        return []
    from tilecore.report import canvas
    from tilecore.report.space_pictures import memory, tiles
    from tilecore.report.time_pictures import lifetimes, pipes, roofline

    drawings = (tiles, memory, *((lifetimes, pipes, roofline) if study.is_timed else ()))
    with canvas.styled():
        return [each for draw in drawings for each in draw(study)]


def pictures_folder(document: Path) -> Path:
    return document.with_name(f"{document.stem}-pictures")


def write_document(path: Path, chapters: Sequence[Chapter]) -> None:
    """Markdown gets its pictures in a folder beside it."""
    if is_html(path):
        write_atomically(path, _html(chapters).encode(errors="backslashreplace"))
        return
    folder = pictures_folder(path)
    lines: list[str] = []
    for number, chapter in enumerate(chapters, 1):
        lines.append(f"# {_escaped(chapter.title)}")
        for title, blocks in [("", chapter.lead), *((s.title, s.blocks) for s in chapter.sections)]:
            lines += [f"## {title}"] * bool(title)
            for block in blocks:
                if isinstance(block, Picture):
                    lines += _saved(block, folder / f"{number}-{block.name}.svg")
                else:
                    lines.append(_markdown(block))
    write_atomically(path, ("\n\n".join(lines) + "\n").encode(errors="backslashreplace"))


def _saved(picture: Picture, path: Path) -> Iterator[str]:
    try:
        path.parent.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path.parent}: {error.strerror}") from error
    write_atomically(path, picture.svg)
    yield f"![{picture.name}]({quote(path.parent.name)}/{path.name})"
    yield _escaped(picture.caption)


def _markdown(block: Block) -> str:
    if isinstance(block, Code):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
        return f"{fence}text\n{printable(block.text)}\n{fence}"
    if isinstance(block, Bullets):
        return "\n".join(f"- {_escaped(item)}" for item in block.items)
    if isinstance(block, Table):
        rows = [f"| {' | '.join(map(_escaped, row))} |" for row in (block.header, *block.rows)]
        return "\n".join([rows[0], "|---" * len(block.header) + "|", *rows[1:]])
    return _escaped(str(block))


def _escaped(text: str) -> str:
    """Users' text must not become a link, a tag or emphasis."""
    plain = printable(text).replace("\n", " ").replace("&", "&amp;")
    return _MARKUP.sub(r"\\\g<0>", re.sub("<(?![= ])", "&lt;", plain))


def _html(chapters: Sequence[Chapter]) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["base64"] = lambda text: base64.b64encode(text.encode()).decode()
    return environment.get_template("page.html.j2").render(chapters=chapters)
