"""Archives whose bytes depend only on their files: the order, times, owners and modes are fixed."""

import calendar
import gzip
import io
import stat
import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple

TIME = (2000, 1, 1, 0, 0, 0)
UNIX = 3  # The zip format's number for the system whose modes an entry has.


class File(NamedTuple):
    content: bytes
    mode: int = 0o644


Files = dict[str, File]


def under(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": file for name, file in files.items()}


def write_tar(path: Path, files: Files) -> Path:
    with (
        path.open("wb") as out,
        gzip.GzipFile(filename="", fileobj=out, mode="wb", compresslevel=6, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.USTAR_FORMAT) as archive,
    ):
        for name, file in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(file.content), file.mode, calendar.timegm(TIME)
            archive.addfile(entry, io.BytesIO(file.content))
    return path


def write_zip(path: Path, files: Files) -> Path:
    with zipfile.ZipFile(path, "w") as archive:
        for name, file in files.items():
            entry = zipfile.ZipInfo(name, TIME)
            entry.create_system, entry.external_attr = UNIX, (stat.S_IFREG | file.mode) << 16
            archive.writestr(entry, file.content, zipfile.ZIP_DEFLATED)
    return path
