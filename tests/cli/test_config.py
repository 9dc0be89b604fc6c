"""The settings file and variables."""

import pytest
import typer

from streams.cli import config
from tests.cli import settings_page


def load(tmp_path, text):
    (tmp_path / "settings.yaml").write_text(text)
    return config.load(tmp_path / "settings.yaml")


def test_a_variable_overrides_the_file_and_an_unknown_one_is_no_error(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBETIDE_HISTORY__DAYS", "30")
    monkeypatch.setenv("KUBETIDE_PORT", "tcp://10.0.0.1:80")
    monkeypatch.setenv("KUBETIDE_WORKER_PORT", "tcp://10.0.0.1:80")
    monkeypatch.setenv("KUBETIDE_HISTORY__COLOUR", "red")
    history = load(tmp_path, "history: {days: 20, group_label: app}\nkafka:\n").history
    assert (history.days, history.group_label) == (30, "app")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("histroy: {}", "`histroy` is not a setting; did you mean `history`?"),
        ("history: {day: 3}", "`history.day` is not a setting; did you mean `days`?"),
        ("_env_file: x", "`_env_file` is not a setting"),
        ("history: {days: 0}", "`history.days`: Input should be greater"),
        ("history: {days: 3}\nhistory: {group_label: a}", "line 2: `history` is given twice"),
        ("kafka: {password: hunter2}", "SASL needs all of"),
        ("kafka: {password: [hunter2}", "line 1: not valid YAML"),
        ("kafka:\n  password: !hunter2", "line 2: not valid YAML"),
        ("- history", "one YAML document"),
    ],
)
def test_a_mistake_is_named_and_no_value_is_shown(tmp_path, capsys, text, words):
    with pytest.raises(typer.Exit) as stop:
        load(tmp_path, text)
    printed = capsys.readouterr().err
    assert (stop.value.exit_code, words in printed, "hunter2" in printed) == (2, True, False), printed


def test_the_settings_page_is_current():
    assert settings_page.PAGE.read_text() == settings_page.page(), "run `make schemas`"
