# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The provider for any libibverbs. The library's file name is all that its build needs."""

import re
import shlex
import shutil
from pathlib import Path

from ..messages import LabError
from ..paths import CHECKOUT
from ..steps import JOBS, Step, cached
from . import libibverbs, rdma_core, versions

# provider/compat.h covers these releases of rdma-core.
OLDEST, NEWEST = 39, 65
# The newest version of any symbol that the provider takes from glibc.
GLIBC = "2.34"
SOURCES = ("provider/*", "include/**/*")

# Guests choose the names, and each new one may cost a download and a build.
_MOST_NAMES = 32


class Supply:
    """The providers of one lab or one command, each built at most once."""

    def __init__(self, source: Path | None = None) -> None:
        """`source` holds rdma-core's source, for the copies of its release."""
        self.built: dict[str, Path] = {}  # by the file name of the libibverbs
        self.source_release = rdma_core.release_in(source) if source else None
        self._source = source
        self._failures: dict[str, str] = {}

    def has_source_of(self, release: str | None) -> bool:
        own = self.source_release
        return bool(own and release and rdma_core.series(own) == rdma_core.series(release))

    def get(self, path: Path, glibc: str, target: Path | None, release: str | None = None) -> Path:
        """The provider for the libibverbs at `path`, or an error that names the cure.

        `target` is the prefix, root or image on the host that holds it, if that is known.
        `release` stands in where the file's name tells none.
        """
        release = libibverbs.release_of(path.name) or release
        _check_glibc(path, glibc)
        if not release:
            why = "its name does not tell its release, as libibverbs.so.1.14.56.1 would"
            raise misfit(path, why, _with_source(target or Path("ROOT"), "its rdma-core"))
        _check_release(path, release)
        if path.name not in self.built and path.name not in self._failures:
            self._build(path, release)
        if failure := self._failures.get(path.name):
            raise needs_source(path, failure, target)
        return self.built[path.name]

    def _build(self, path: Path, release: str) -> None:
        if len(self.built) + len(self._failures) >= _MOST_NAMES:
            why = f"a lab serves at most {_MOST_NAMES} copies of libibverbs with different names"
            raise misfit(path, why, "start a new lab")
        try:
            self.built[path.name] = self._make(path.name, release)
        except LabError as error:
            self._failures[path.name] = str(error)

    def _make(self, name: str, release: str) -> Path:
        return build(name, self._source if self.has_source_of(release) else None, release)


def misfit(path: Path, why: str, cure: str) -> LabError:
    release = libibverbs.release_of(path.name)
    subject = f"{path} (rdma-core {release})" if release else path
    return LabError(f"{subject} has no provider for the card:\n  {why}\n  cure: {cure}")


def needs_source(path: Path, why: str, target: Path | None) -> LabError:
    release = libibverbs.release_of(path.name)
    return misfit(path, why, _with_source(target, f"rdma-core {release}" if release else "it"))


def _with_source(target: Path | None, what: str) -> str:
    action = "give qprnic-lab `--rdma-core DIR`"
    if target:
        action = f"run `qprnic-lab provider --for {shlex.quote(str(target))} --rdma-core DIR`"
    return f"{action}, where DIR holds the source of {what}"


def _check_glibc(path: Path, glibc: str) -> None:
    if versions.numbers(glibc) < versions.numbers(GLIBC):
        has = f"glibc {glibc}" if glibc else "musl or another C library"
        raise misfit(
            path,
            f"it runs with {has}, and the provider needs glibc {GLIBC} or later",
            "use a newer root or image, or build the program for the guests' own root with "
            "`qprnic-lab exec --share . -- make`",
        )


def _check_release(path: Path, release: str) -> None:
    if OLDEST <= rdma_core.series(release) <= NEWEST:
        return
    cure = "install one of those releases"
    if (prefix := libibverbs.prefix_of(path)) not in (Path("/"), Path("/usr")):
        words = ["conda", "install", "--prefix", str(prefix), f"rdma-core>={OLDEST},<{NEWEST + 1}"]
        cure += f"; in a conda environment, run `{shlex.join(words)}`"
    raise misfit(path, f"the provider builds for rdma-core {OLDEST} to {NEWEST}", cure)


def build(name: str, source: Path | None = None, release: str | None = None) -> Path:
    """The provider for a libibverbs whose file has this name."""
    if not (release := release or libibverbs.release_of(name)):
        raise LabError(f"{name} does not tell its release of rdma-core")
    headers, soname = rdma_core.headers(release, source), libibverbs.soname_of(name)

    def make(step: Step, folder: Path) -> None:
        objects = folder / "objects"
        objects.mkdir()
        stub = _stub(step, objects, headers, soname)
        step.run(
            *("env", "TMPDIR=/run", "make", JOBS, "-C", CHECKOUT / "provider", f"O={objects}"),
            *(f"RDMA_CORE={headers}", f"LIBIBVERBS={stub}"),
        )
        shutil.move(next(objects.glob("libqprnic-*.so")), folder)
        shutil.rmtree(objects)

    inputs = [headers.parent.name, soname, rdma_core.contents(CHECKOUT, *SOURCES)]
    folder = cached("provider", inputs, f"building the provider for rdma-core {release}", make)
    return next(folder.glob("libqprnic-*.so"))


def _stub(step: Step, folder: Path, headers: Path, soname: str) -> Path:
    """A library to link with, so that the host's linker never reads a file from a guest."""
    symbols = rdma_core.symbol_versions(headers)
    code, script = folder / "stub.c", folder / "stub.map"
    code.write_text("".join(f"void {symbol}(void) {{}}\n" for symbol in symbols))
    script.write_text(
        "".join(
            f"{version} {{ {' '.join(f'{s};' for s in symbols if symbols[s] == version)} }};\n"
            for version in dict.fromkeys(symbols.values())
        )
    )
    # The provider's Makefile compares the end of this name with the headers' release.
    release = re.findall(r'PACKAGE_VERSION "([^"]+)"', (headers / "config.h").read_text())[0]
    stub = folder / f"{libibverbs.SONAME}.0.{release}"
    options = (f"-Wl,-soname,{soname}", f"-Wl,--version-script,{script}")
    step.run("gcc", "-shared", "-nostdlib", *options, "-o", stub, code)
    return stub
