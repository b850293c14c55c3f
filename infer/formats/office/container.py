"""The container: a zip file whose members are read within limits, and written again in order."""

import hashlib
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from lxml import etree

from sampan.infer.errors import SampanError

Element = etree._Element

MAX_MEMBERS = 20_000
MAX_BYTES = 2_000_000_000  # of all the members, unpacked
MAX_TEXT_BYTES = 200_000_000  # of those that are read, and not only copied
MAX_TAGS = 10_000_000  # in those. A tree takes 100 to 300 bytes for each
MAX_RATIO = 200  # of the unpacked size to the file's. A very regular sheet has about 30

_HARMLESS_BYTES = 20_000_000  # up to this size, any ratio will do
_SPOOLED_BYTES, _CHUNK_BYTES = 1 << 26, 1 << 20
_PACKED_SHARE = 0.95  # of a large member: if Deflate leaves this much, as of a photo, it is stored
_LARGE_BYTES = 1 << 14
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # how old Office files begin, and encrypted new ones
_ENCRYPTED_FLAG = 1
_SAFELY: dict[str, Any] = {"resolve_entities": False, "no_network": True, "load_dtd": False}
_DAMAGE = (BadZipFile, EOFError, NotImplementedError, OSError, ValueError, zlib.error)


class Container:
    """An open zip file. Its members' names are matched in any case, as Office matches them."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name = name
        self._trees: dict[str, tuple[Element, bytes]] = {}  # each with its digest as it was parsed
        self._replaced: dict[str, bytes] = {}
        self._was_read: set[ZipInfo] = set()
        self._text_bytes = self._tags = 0
        if file.read(len(_COMPOUND_FILE)) == _COMPOUND_FILE:
            raise SampanError(
                f"{name} is encrypted, or in the format of Office 97-2003. "
                "Save it again in today's format, without a password."
            )
        self.reopen(file)
        self._members = {member.filename.lower(): member for member in self._zip.infolist()}
        self._check_directory()

    def reopen(self, file: BinaryIO) -> None:
        """Read from this file, which has the same content, from now on."""
        with self._reading():
            self._file, self._zip = file, ZipFile(file, metadata_encoding="utf-8")

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._members

    @property
    def names(self) -> list[str]:
        """The members' names, in order."""
        return self._zip.namelist()

    def read(self, name: str) -> bytes:
        """A member's bytes."""
        if not (member := self._members.get(name.lower())):
            raise self.damaged(f"it has no {name}")
        is_new = member not in self._was_read
        if is_new:
            self._was_read.add(member)
            self._text_bytes += member.file_size
        if self._text_bytes > MAX_TEXT_BYTES:
            raise self._too_large(f"over {MAX_TEXT_BYTES // 10**6} MB of text and markup")
        with self._reading(), self._zip.open(member) as stream:
            data = stream.read(member.file_size)  # with no size, it would unpack past a false one
        if is_new:
            self._tags += data.count(b"<")
        if self._tags > MAX_TAGS:
            raise self._too_large(f"over {MAX_TAGS:,} tags")
        return data

    def xml(self, name: str) -> Element:
        """A member's root element, the same each time. `write` saves any change to its tree."""
        if name.lower() not in self._trees:
            root = self._parse(name)
            self._trees[name.lower()] = root, _digest(serialised(root))
        return self._trees[name.lower()][0]

    def stream(self, name: str, tags: Sequence[str], visit: Callable[[Element], object]) -> Element:
        """Visit a member's elements of some tags, in little memory. Return a root without them."""
        with self._parsing(name):
            events = etree.iterparse(BytesIO(self.read(name)), tag=tags, **_SAFELY)
            for _, element in events:
                visit(element)
                element.clear()
                if (previous := element.getprevious()) is not None:  # the parser is done with it
                    element.getparent().remove(previous)
        assert events.root is not None
        return self._without_entities(name, events.root)

    def replace(self, name: str, data: bytes) -> None:
        """Give new bytes to a member that has no tree, for `write` to save."""
        self._replaced[name.lower()] = data

    def verify(self) -> None:
        """Refuse a file of which any member fails its checksum. `read` checks its own."""
        for member in self._members.values():
            if member not in self._was_read:
                with self._reading(), self._zip.open(member) as stream:
                    while stream.read(_CHUNK_BYTES):
                        pass

    def has_changed(self) -> bool:
        """Whether any tree has."""
        return any(self._changed_trees())

    def write(self, output: BinaryIO, contents: Mapping[str, bytes]) -> None:
        """Write the file again, with the trees that have changed and these members' new bytes."""
        changed = {name.lower(): data for name, data in contents.items() if data != self.read(name)}
        changed |= self._replaced | dict(self._changed_trees())
        if not changed:
            self._file.seek(0)
            shutil.copyfileobj(self._file, output)
            return
        # zipfile goes back to complete each header, and the output can only be appended to.
        with SpooledTemporaryFile(_SPOOLED_BYTES) as whole:
            with ZipFile(whole, "w") as new:
                self._write_members(new, changed)
            whole.seek(0)
            shutil.copyfileobj(whole, output)

    def damaged(self, cause: str) -> SampanError:
        """The error for a file that is not what its format requires."""
        return SampanError(
            f"{self.name} is damaged, or is not what its name says ({cause}). "
            "Copy or save it again."
        )

    def _changed_trees(self) -> Iterator[tuple[str, bytes]]:
        for name, (root, digest) in self._trees.items():
            if _digest(data := serialised(root)) != digest:
                yield name, data

    def _write_members(self, new: ZipFile, changed: Mapping[str, bytes]) -> None:
        new.comment = self._zip.comment
        # EPUB's readers look for this member at the file's start, and uncompressed.
        for member in sorted(self._zip.infolist(), key=lambda one: one.filename != "mimetype"):
            if (data := changed.get(member.filename.lower())) is not None:
                new.writestr(_header(member), data)
                continue
            with self._zip.open(member) as source, new.open(_header(member), "w") as copy:
                shutil.copyfileobj(source, copy)

    def _too_large(self, amount: str) -> SampanError:
        return SampanError(f"{self.name} has {amount}. Split it into smaller files.")

    def _check_directory(self) -> None:
        members = self._zip.infolist()
        if len(members) > MAX_MEMBERS:
            raise self._too_large(f"over {MAX_MEMBERS:,} members")
        unpacked = sum(member.file_size for member in members)
        if unpacked > max(_HARMLESS_BYTES, MAX_RATIO * self._file.seek(0, 2)):
            raise SampanError(
                f"{self.name} would unpack to over {MAX_RATIO} times its size, as a zip bomb does."
            )
        if unpacked > MAX_BYTES:
            raise self._too_large(f"over {MAX_BYTES // 10**9} GB of content")
        if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
            raise SampanError(f"{self.name} is encrypted. Save it again without a password.")
        if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
            raise self.damaged("its compression is not Deflate")
        if len(self._members) < len(members):
            raise self.damaged("two of its members have one name")

    def _parse(self, name: str) -> Element:
        with self._parsing(name):
            root = etree.fromstring(self.read(name), etree.XMLParser(**_SAFELY))
        return self._without_entities(name, root)

    @contextmanager
    def _parsing(self, name: str) -> Iterator[None]:
        try:
            yield
        except etree.XMLSyntaxError as error:
            raise self.damaged(f"{name} is not well-formed XML: {error.msg}") from None

    def _without_entities(self, name: str, root: Element) -> Element:
        declarations = root.getroottree().docinfo.internalDTD
        if declarations is not None and declarations.entities():
            raise self.damaged(f"{name} declares XML entities, which are not read")
        return root

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise self.damaged(str(error) or "it is cut short") from error


def _header(member: ZipInfo) -> ZipInfo:
    """A member's header for the output, which does not depend on the time or on the system."""
    header = ZipInfo(member.filename, member.date_time)
    is_packed = member.compress_size > _PACKED_SHARE * member.file_size > _LARGE_BYTES
    is_stored = is_packed or member.filename == "mimetype"
    header.compress_type = ZIP_STORED if is_stored else member.compress_type
    header.create_system, header.external_attr = member.create_system, member.external_attr
    return header


def serialised(root: Element) -> bytes:
    """The document of a root, in UTF-8."""
    tree = root.getroottree()
    standalone = tree.docinfo.standalone or None
    return etree.tostring(tree, encoding="UTF-8", xml_declaration=True, standalone=standalone)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
