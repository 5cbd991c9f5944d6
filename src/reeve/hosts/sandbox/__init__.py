"""This machine as a confined host: through bubblewrap, or in a container."""

from reeve.hosts.sandbox.host import SandboxedHost, check
from reeve.hosts.sandbox.proxy import allows

__all__ = ["SandboxedHost", "allows", "check"]
