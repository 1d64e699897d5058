"""A pytest plug-in. With CI=true a skipped test fails, so that no check is lost unnoticed. Elsewhere it is named."""

import os

import pytest


def pytest_configure(config):
    config.option.reportchars += "s"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _failed_if_skipped((yield))


def _failed_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"{reason}\nNo test may be skipped with CI=true. Install what it needs in .ci/run."
    return report
