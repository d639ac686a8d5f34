"""pytest loads this in every run. The work is in `_pytest`, which is imported only when it is asked for."""

from __future__ import annotations

import os

import pytest

_JOINED = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("scoville").addoption(
        "--scoville", metavar="FILE", help="profile the tests into FILE, and list the costliest with their hottest lines"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """pytest looks for the project's settings before it knows our option, and takes an existing FILE for a test.

    It may have found another project's, or none. So this run does nothing but start another with `--scoville=FILE`.
    """
    words = [str(word) for word in early_config.invocation_params.args]
    place = words.index("--scoville") if "--scoville" in words[:-1] else None
    if place is not None and os.path.exists(words[place + 1]):
        words[place : place + 2] = [f"--scoville={words[place + 1]}"]
        early_config.stash[_JOINED] = words
        early_config.known_args_namespace.noconftest = True
        early_config.known_args_namespace.file_or_dir = []
        args.clear()


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> pytest.ExitCode | int | None:
    if _JOINED not in config.stash:
        return None
    capture = config.pluginmanager.get_plugin("capturemanager")
    if capture is not None:
        capture.stop_global_capturing()
    return pytest.main(config.stash[_JOINED], config.invocation_params.plugins)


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
