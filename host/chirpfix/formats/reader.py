"""The one reader behind every command: tables, workbooks, logs, folders and data frames."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import polars as pl

from chirpfix.core.errors import ChirpfixError
from chirpfix.core.messages import Messages
from chirpfix.formats.errors import NoHeader, NoMessages
from chirpfix.formats.folders import files_in
from chirpfix.formats.ghosts import without_ghosts
from chirpfix.formats.headings import heading_word
from chirpfix.formats.logs.json_values import is_json, json_values
from chirpfix.formats.logs.saved import Log
from chirpfix.formats.options import MESSAGE_ROLES, NO_OPTIONS, ReadOptions, header_names
from chirpfix.formats.tables.from_json import is_table, json_sheet, peek
from chirpfix.formats.tables.header import first_row_header
from chirpfix.formats.tables.headerless import check_headerless
from chirpfix.formats.tables.messages import read_table
from chirpfix.formats.tables.per_gateway import check_named, joined_by_message
from chirpfix.formats.tables.sheet import Sheet
from chirpfix.formats.tables.wide import ONLY_GATEWAY
from chirpfix.formats.tables.workbook import is_workbook, sheets_as_csv
from chirpfix.formats.text import bare_name, read_blocks

_MAX_CAUSES_SHOWN = 3

log = logging.getLogger(__name__)


@runtime_checkable
class PandasFrame(Protocol):
    """As much of a pandas DataFrame as the reader uses. pandas itself need not be installed."""

    index: Any
    columns: Any

    def to_csv(self, *, index: bool, index_label: Any, lineterminator: str) -> str: ...


Source = str | os.PathLike[str] | pl.DataFrame | PandasFrame


def read(
    *sources: Source | Iterable[Source],
    columns: Mapping[str, str] | None = None,
    header: str | Sequence[str] = (),
    place_from_name: bool = False,
) -> Messages:
    """Read messages from tables, workbooks, network logs, folders of these, or data frames.

    How each source was read, and whatever was skipped, is reported through the `chirpfix` logger.

    Args:
        sources: Paths, pandas or Polars frames, or lists of these. Files may be gzipped.
        columns: The heading or JSON key for a role, such as `{"place": "true_room"}`. An empty heading
            says that no column has the role.
        header: The names of a table's columns, as a list or separated by commas. They replace its own.
        place_from_name: Label each file's messages with its name, or with its path within a folder.

    Returns:
        The messages of all sources, in the order given.

    Raises:
        ChirpfixError: A source cannot be read, or can be read in two ways. The message names the cause.

    Example:
        messages = chirpfix.read("survey.csv", "logs/", columns={"place": "true_room"})
    """
    options = ReadOptions(columns or {}, header_names(header), place_from_name)
    flat: list[Source] = []
    for source in sources:
        if isinstance(source, str | os.PathLike | pl.DataFrame | PandasFrame):
            flat.append(source)
        else:
            flat.extend(source)
    return read_files(flat, options)


def read_files(sources: Sequence[Source], options: ReadOptions = NO_OPTIONS) -> Messages:
    return Messages.concat([messages for _, messages in read_each(sources, options)])


def read_each(sources: Sequence[Source], options: ReadOptions = NO_OPTIONS) -> list[tuple[str, Messages]]:
    """The messages of each table, with its name. Logs in a row are one, as are tables of a gateway each."""
    if not sources:
        raise ChirpfixError("Name at least one file to read.")
    options.check_roles(MESSAGE_ROLES)
    reader = _Reader(options)
    for source in sources:
        if isinstance(source, str | os.PathLike):
            for path, place in _files(Path(source)):
                reader.add_file(path, place)
        else:
            reader.add_frame(source)
    return reader.finish()


def _files(path: Path) -> Iterator[tuple[Path, str]]:
    """Each file with the place that `--place-from-name` would give it."""
    if path.is_dir():
        for file in files_in(path):
            yield file, "/".join([*file.relative_to(path).parent.parts, bare_name(file)])
    else:
        yield path, bare_name(path)


class _Reader:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._parts: list[tuple[str, Messages]] = []
        self._skipped: list[NoMessages] = []
        self._headerless: list[NoHeader] = []
        self._without_gateway: list[str] = []  # the tables that do not say which gateway heard them
        self._log = Log(options)
        self._log_places: list[str] = []
        self._has_read_log = False

    def add_file(self, path: Path, place: str) -> None:
        with self._noting_refusal():
            if is_workbook(path):
                self._add_workbook(path, place)
                return
            blocks = read_blocks(path)
            text = next(blocks).decode()
            if "<gpx" in text[:2000]:
                raise NoMessages(
                    f"{path}: this is a GPX track, which holds no messages. Store them in a site with "
                    f"`chirpfix import`, then run `chirpfix label {path} --device NAME`."
                )
            if is_json(text):
                self._add_json(chain([text], map(bytes.decode, blocks)), str(path), place)
            else:
                sheet = Sheet.parse(text, str(path), self._options.header, blocks)
                self._add_table(str(path), self._table(sheet), place)

    def add_frame(self, frame: pl.DataFrame | PandasFrame) -> None:
        """A frame is read as the CSV that it would be saved as, so that the same rules apply."""
        if self._options.place_from_name:
            raise ChirpfixError("A data frame has no name to take the place from. Give it a place column.")
        if isinstance(frame, pl.DataFrame):
            text = frame.select(
                name for name, kind in frame.schema.items() if not kind.is_nested()
            ).write_csv()
        elif isinstance(frame, PandasFrame):
            labels = frame.index.names if frame.index.name or frame.index.dtype.kind != "M" else ["time"]
            text = frame.to_csv(index=any(labels), index_label=labels, lineterminator="\n")
        else:
            raise ChirpfixError(
                f"Cannot read a {type(frame).__name__}. Give paths, or pandas or Polars frames."
            )
        source = "the data frame"
        if self._options.header:
            sheet = Sheet.parse(text.partition("\n")[2], source, self._options.header)
        else:
            sheet = Sheet.below(first_row_header(text, source), text, source)
        self._add_table(source, self._table(sheet), "")

    def finish(self) -> list[tuple[str, Messages]]:
        self._finish_log()
        self._skipped += check_headerless(self._headerless)
        causes = " ".join(map(str, self._skipped[:_MAX_CAUSES_SHOWN]))
        if not self._parts:
            several = (
                f"None of the {len(self._skipped):,} files holds a message. " if self._skipped[1:] else ""
            )
            raise ChirpfixError(several + causes)
        if self._skipped:
            log.warning("Skipped %d file(s) or sheet(s) without messages. %s", len(self._skipped), causes)
        parts = self._parts
        if not self._options.place_from_name:  # with it, the files are known to be places
            check_named(self._without_gateway)
            parts = parts if self._has_read_log else joined_by_message(parts)
        return [(source, without_ghosts(messages, source)) for source, messages in parts]

    @contextmanager
    def _noting_refusal(self) -> Iterator[None]:
        """Keep the errors that can be judged only when all files have been read."""
        try:
            yield
        except NoMessages as error:
            self._skipped.append(error)
        except NoHeader as error:
            self._headerless.append(error)

    def _table(self, sheet: Sheet) -> Messages:
        messages = read_table(sheet, self._options)
        is_named = "gateway" in self._options.columns or ONLY_GATEWAY in map(heading_word, sheet.header)
        if messages.gateways == (ONLY_GATEWAY,) and not is_named:
            self._without_gateway.append(sheet.source)
        return messages

    def _add_json(self, blocks: Iterator[str], source: str, place: str) -> None:
        first_values, values = peek(json_values(blocks, source))
        if is_table(first_values, self._options):
            sheet = json_sheet(values, f"{source}, as a table", self._options.header)
            self._add_table(source, self._table(sheet), place)
            return
        self._log.add_file(values, source)
        self._log_places += [place] * (len(self._log) - len(self._log_places))
        if self._options.header and not self._has_read_log:
            log.warning("%s: --header has no effect on a log. Name its keys with --column", source)
        self._has_read_log = True

    def _add_workbook(self, path: Path, place: str) -> None:
        tables = {}
        is_empty = True
        for name, text in sheets_as_csv(path):
            is_empty = False
            with self._noting_refusal():
                tables[name] = self._table(Sheet.parse(text, f"{path}, sheet {name!r}", self._options.header))
        if is_empty:
            raise NoMessages(f"{path}: the workbook is empty.")
        for name, messages in tables.items():
            self._add_table(
                f"{path}, sheet {name!r}", messages, f"{place}/{name}" if len(tables) > 1 else place
            )

    def _add_table(self, source: str, messages: Messages, place: str) -> None:
        self._finish_log()
        self._parts.append((source, self._placed(messages, pl.lit(place))))

    def _finish_log(self) -> None:
        if len(self._log):
            self._parts.append(
                (self._log.name, self._placed(self._log.messages(), pl.Series(self._log_places)))
            )
            self._log, self._log_places = Log(self._options), []

    def _placed(self, messages: Messages, places: pl.Expr | pl.Series) -> Messages:
        return messages.with_columns(place=places) if self._options.place_from_name else messages
