import json
import subprocess
import sys

SERVE = """
import logging
from wheresplat_cli.main import main
from wheresplat_service import logs, server

def run(settings):
    logs.configure_logging()
    logging.getLogger("wheresplat").warning("no %s", "graphs")

server.run = run
main(["serve", "maps"])
"""


def test_a_warning_of_the_core_is_one_json_line_of_the_servers_log():
    done = subprocess.run([sys.executable, "-c", SERVE], capture_output=True, text=True, check=True)
    [entry] = map(json.loads, done.stderr.splitlines())
    assert (entry["level"], entry["event"]) == ("warning", "no graphs")
