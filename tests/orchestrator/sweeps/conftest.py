import pytest

from tests.orchestrator.sweeps.projects import Project


@pytest.fixture
def user(tmp_path):
    project = Project(tmp_path / "project")
    yield project
    project.close()


@pytest.fixture
def refused(project, capsys):
    """`refused(*words)` is the message of a command that must fail before it has made any folder."""
    from orchestrator.cli import main

    def run(*words):
        with pytest.raises(SystemExit) as ended:
            main(list(words))
        assert ended.value.code in (1, 2)
        assert not (project / "outputs").exists()
        return capsys.readouterr().err

    return run
