# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""--quick, which is "make check": what changed is linted, and only one pair of guests boots."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import pytest

from qprnic_lab import Config, config_of
from qprnic_lab.paths import BUILD, CHECKOUT

Unlinted = Callable[[Sequence[Path]], AbstractContextManager[list[Path]]]
_SETTINGS = (".clang-format", ".clang-tidy", "pyproject.toml")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--quick", action="store_true", help='select what "make check" runs')


def _is_quick(item: pytest.Item) -> bool:
    if any(item.get_closest_marker(name) for name in ("long", "slow", "boots")):
        return False
    config = config_of(item)
    return not config or (bool(item.get_closest_marker("smoke")) and config == Config(guests=2))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.option.quick:
        config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
        items[:] = filter(_is_quick, items)


def _digest(path: Path) -> str:
    """A hash of the file, its header and the linters' settings, which mostly decide a verdict."""
    inputs = [path, path.with_suffix(".h"), *(CHECKOUT / name for name in _SETTINGS)]
    return hashlib.sha256(b"".join(p.read_bytes() for p in inputs if p.exists())).hexdigest()


@pytest.fixture
def unlinted(request: pytest.FixtureRequest) -> Unlinted:
    """Gives a block the files to lint. --quick leaves out those unchanged since the test passed."""
    record = BUILD / "linted" / f"{request.node.name}.json"

    @contextmanager
    def select(files: Sequence[Path]) -> Iterator[list[Path]]:
        assert files
        digests = {str(path): _digest(path) for path in files}
        is_known = request.config.option.quick and record.exists()
        passed = json.loads(record.read_text()) if is_known else {}
        yield [path for path in files if passed.get(str(path)) != digests[str(path)]]
        record.parent.mkdir(parents=True, exist_ok=True)
        record.with_suffix(".new").write_text(json.dumps(digests))
        record.with_suffix(".new").replace(record)

    return select
