"""Parsers for the hosts that a policy grants."""

import re

from fleet.parsing.parsers import BOOLEAN, TRIMMED, Parser, as_boolean, names_of
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.agent import Network


def _host(host: str, node: YamlNode) -> str:
    if not re.fullmatch(r"(\*\.)?[\w.:\[\]-]+", host):
        raise node.expected('a host with no scheme or path, such as "docs.python.org" or "*.python.org"')
    return host.lower()


def _network(node: YamlNode) -> Network:
    # A lone word, such as `flase` or `none`, is far more likely a slip than a host.
    if isinstance(node.value, str) and not re.search(r"[.:,]|^localhost$", node.value):
        if (flag := as_boolean(node.value)) is None:
            raise node.expected("true or false, or a list of hosts")
        return flag
    return HOSTS.read(node)


HOSTS = names_of(TRIMMED.then(_host), needs="host")
NETWORK = Parser(_network, {"anyOf": [BOOLEAN.schema, HOSTS.schema]})
