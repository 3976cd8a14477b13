"""Whatever the manual names exists: pages, headings, files, commands, options and imports."""

import ast
import re

import pytest
from typer.main import get_command

from chirpfix.cli import SECTIONS, build_app
from tests.manual.pages import PAGES, ROOT, anchors, examples, make_command, prose

PROGRAM = get_command(build_app())
_OF_OTHER_PROGRAMS = {"--forwarder", "--key-file", "--root", "--no-save"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def all_commands(group=PROGRAM, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from all_commands(command, (*path, name))
        else:
            yield (*path, name), command


def options(command):
    names = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    return {name for name in names if name.startswith("--")}


def find(words):
    """The command that `words` begin with, and the rest of them."""
    command = PROGRAM
    while words and hasattr(command, "commands") and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        assert words[0] in command.commands, words
        command, words = command.commands[words[0]], words[1:]
    return command, words


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page.read_text())):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_every_page_is_linked_to():
    linked = {
        (page.parent / name).resolve()
        for page in PAGES
        for name in re.findall(r"\]\(([\w./]+\.md)", page.read_text())
    }
    assert {page.resolve() for page in PAGES[1:]} <= linked


@each_page
def test_commands_in_blocks_parse(page):
    for language, words in examples(page.read_text()):
        if language == "sh" and words[0] == "make":
            for setting in (word.partition("=")[0] for word in words if "=" in word):
                assert f"$({setting})" in (ROOT / "Makefile").read_text()
            words = make_command(words)
        if language == "sh" and words[0] == "chirpfix":
            command, rest = find(words[1 : words.index(">") if ">" in words else None])
            command.make_context("chirpfix", rest)


@each_page
def test_what_the_text_names_exists(page):
    known = {"--help", *options(PROGRAM), *_OF_OTHER_PROGRAMS}.union(*(options(c) for _, c in all_commands()))
    for span in re.findall(r"`([^`]+)`", prose(page.read_text())):
        words, given = span.split(), set(re.findall(r"(?<![\w-])--[a-z][\w-]*", span))
        if words[0] == "chirpfix":
            assert given <= {"--help", *options(find(words[1:])[0])}, span
        elif named := [command for path, command in all_commands() if words[0] in path]:
            assert given <= _OF_OTHER_PROGRAMS.union(*map(options, named)), span
        elif words[0] == "make" and words[1:]:
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text(), span
        elif span.startswith("--"):
            assert given <= known, span
        elif re.fullmatch(r"(firmware|host|tests|benchmarks|boards|models)/[a-z0-9_/.-]*", span):
            assert (ROOT / span).exists(), span


@each_page
def test_python_blocks_import_what_exists(page):
    for source in (source for language, source in examples(page.read_text()) if language == "python"):
        imports = [node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]
        exec(compile(ast.Module(imports, []), page.name, "exec"), {})


def test_the_help_lists_every_command(run):
    assert sorted(name for names in SECTIONS.values() for name in names) == sorted(PROGRAM.commands)
    assert re.search(r"demo .*init .*train .*backup ", run("-h"), re.DOTALL)
    assert re.fullmatch(r"chirpfix \d+\.\d+\.\d+\n", run("--version"))


def test_the_manual_names_every_command_and_option():
    manual = "".join(page.read_text() for page in PAGES)
    for path, command in all_commands():
        assert re.search(rf"(chirpfix |`)({path[0]} )?{path[-1]}\b", manual), path
        for option in command.params:
            assert not option.opts[0].startswith("-") or any(
                name in manual for name in (*option.opts, *option.secondary_opts)
            ), (path, option.opts)
