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
        ("history: {days: 0}", "settings.yaml: `history.days` must be greater than or equal to 1"),
        ("history: {days: hunter2}", "`history.days` must be a whole number"),
        ("history: 3", "`history` must hold keys and values"),
        ("costs: {labels: team}", "`costs.labels` must be a list"),
        ("node_groups: [{name: a, labels: {spot: true}}]", "`node_groups[0].labels.spot` must be text; put it in"),
        ("node_groups: [{zones: [a]}]", "`node_groups[0].name` is missing"),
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


def test_a_mistake_in_a_variable_names_the_variable_and_not_the_file(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("KUBETIDE_HISTORY__DAYS", "0")
    with pytest.raises(typer.Exit):
        load(tmp_path, "history: {days: 20}")
    assert capsys.readouterr().err.startswith("kubetide: KUBETIDE_HISTORY__DAYS: `history.days` must be")


def test_the_settings_page_is_current():
    assert settings_page.PAGE.read_text() == settings_page.page(), "run `make schemas`"
