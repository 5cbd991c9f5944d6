"""The tools that act on hosts."""

from reeve.hosts.hosts import Hosts
from reeve.tools.change_files import FILE_CHANGES
from reeve.tools.read_file import ReadFile
from reeve.tools.run_command import RunCommand
from reeve.tools.tool import Tool


def host_tools(hosts: Hosts) -> list[Tool]:
    return [RunCommand(hosts), ReadFile(hosts), *(tool(hosts) for tool in FILE_CHANGES.values())]
