"""pytest loads this in every run. The work is in `_pytest`, which is imported only when it is asked for."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("scoville").addoption(
        "--scoville", metavar="FILE", help="profile the tests into FILE, and list the costliest with their hottest lines"
    )


def _plug_in(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin("scoville-session"):
        from ._pytest import Session

        config.pluginmanager.register(Session(config), "scoville-session")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "scoville(max_heap): fail the test if it holds more memory, such as '50MiB'")
    if config.getoption("scoville"):
        _plug_in(config)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if any(item.get_closest_marker("scoville") for item in items):
        _plug_in(config)
