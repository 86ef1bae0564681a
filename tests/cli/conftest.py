import json
from dataclasses import dataclass

import pytest

from wheresplat_cli.main import main


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def replies(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def refused(self, cause):
        """Whether it ended with one message that names the cause, and no result."""
        errors = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        return self.code != 0 and not self.out and len(errors) == 1 and cause in errors[0]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return Run(ending.value.code, *capsys.readouterr())

    return run
