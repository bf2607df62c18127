"""Where binaries run. That is read from the binaries, since the machine that packs them may be newer than they need."""

import re
import struct
from typing import NamedTuple


class Platform(NamedTuple):
    os: str  # This and `cpu` are in npm's words.
    cpu: str
    wheel_cpu: str

    def __str__(self) -> str:
        return f"{self.os}-{self.cpu}"


# By the processor's number in an ELF, a Mach-O or a PE header.
LINUX = {62: Platform("linux", "x64", "x86_64"), 183: Platform("linux", "arm64", "aarch64")}
MACOS = {0x0100_0007: Platform("darwin", "x64", "x86_64"), 0x0100_000C: Platform("darwin", "arm64", "arm64")}
WINDOWS = {0x8664: Platform("win32", "x64", "amd64")}
PLATFORMS = [*LINUX.values(), *MACOS.values(), *WINDOWS.values()]

LC_VERSION_MIN_MACOSX, LC_BUILD_VERSION = 0x24, 0x32


def platform_of(binaries: list[bytes]) -> Platform:
    first, *others = map(_platform, binaries)
    if first is None or any(other != first for other in others):
        raise SystemExit(f"error: the binaries must all be for one of {', '.join(map(str, PLATFORMS))}")
    return first


def wheel_tag(platform: Platform, binaries: list[bytes]) -> str:
    if platform.os == "linux":
        return f"manylinux_2_{max(map(_glibc_minor, binaries))}_{platform.wheel_cpu}"
    if platform.os == "darwin":
        major, minor = max(map(_oldest_macos, binaries))
        if major > 10 and minor > 0:  # From macOS 11 on, installers know only whole versions.
            major, minor = major + 1, 0
        return f"macosx_{major}_{minor}_{platform.wheel_cpu}"
    return f"win_{platform.wheel_cpu}"


def _number(binary: bytes, offset: int, size: int = 4) -> int:
    return int.from_bytes(binary[offset : offset + size], "little")


def _platform(binary: bytes) -> Platform | None:
    if binary.startswith(b"\x7fELF"):
        return LINUX.get(_number(binary, 18, 2))
    if binary.startswith(b"\xcf\xfa\xed\xfe"):
        return MACOS.get(_number(binary, 4))
    if binary.startswith(b"MZ"):
        return WINDOWS.get(_number(binary, _number(binary, 0x3C) + 4, 2))
    return None


def _glibc_minor(binary: bytes) -> int:
    """The newest glibc 2 that the file names anywhere, so never one that is older than it needs."""
    minors = [int(minor) for minor in re.findall(rb"GLIBC_2\.(\d+)[.\0]", binary)]
    if not minors:
        raise SystemExit("error: the Linux packages are for glibc, and these binaries are not linked to it")
    return max(*minors, 36 if b"GLIBC_ABI_DT_RELR\0" in binary else 17)  # Installers know no tag below 17 on Arm.


def _oldest_macos(binary: bytes) -> tuple[int, int]:
    offset = 32  # The load commands follow the header.
    for _ in range(_number(binary, 16)):
        command, size = struct.unpack_from("<II", binary, offset)
        if command in (LC_VERSION_MIN_MACOSX, LC_BUILD_VERSION):
            version = _number(binary, offset + (12 if command == LC_BUILD_VERSION else 8))
            return version >> 16, version >> 8 & 0xFF
        offset += size
    raise SystemExit("error: the binaries do not say which macOS they need")
