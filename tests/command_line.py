import json

from typer.testing import CliRunner

from certmc.cli.main import app


def certmc(*words, code=0):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if "--json" in words else result.output
