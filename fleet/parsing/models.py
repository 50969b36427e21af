"""Parsing a model setting: an alias, `provider:name`, `local`, or a mapping."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Mapping
from typing import Any

from fleet.parsing.names import match, nearest, quote
from fleet.parsing.parsers import (
    BOOLEAN,
    DATA,
    NON_NEGATIVE,
    POSITIVE,
    TRIMMED,
    Parser,
    all_valid,
    choice,
    integer,
    list_of,
    located,
    mapping_of,
    record,
    refused,
    short_or_long,
)
from fleet.parsing.source import Invalid
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.messages import ModelSpec, Price
from fleet.types.providers import PROVIDERS

LOCAL = ModelSpec("local", "", small=True)
# The provider of a fallback that names an alias, until every alias has been read.
_UNRESOLVED = "alias"
_PROVIDER = choice("provider", PROVIDERS)


def _url(url: str, node: YamlNode) -> str:
    if not re.fullmatch(r"https?://[^\s/]+\S*", url, re.IGNORECASE):
        raise node.expected('an address that starts with "http://" or "https://"')
    return url


def _variable(name: str, node: YamlNode) -> str:
    # The value is not shown, since the usual mistake is to paste the key itself.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,29}", name, re.ASCII):
        raise node.error("give the name of a variable, such as MY_KEY, and put the key itself in .env")
    return name


URL = TRIMMED.then(_url)
KEY_VARIABLE = TRIMMED.then(_variable).about("The environment variable that holds the key.")
NO_KEY_HERE = refused('a key does not belong in this file; put it in .env and name it with "api_key_env"')


def _spec(provider: str, name: str, node: YamlNode) -> ModelSpec:
    if provider != "local" and not name:
        raise node.error(f'name the model too, as "{provider}:name"')
    if provider == "local" and name.lower().endswith(".gguf"):
        name = os.path.abspath(node.source.home / os.path.expanduser(name))
    return ModelSpec(provider, name) if name else LOCAL


def _from_name(text: str, node: YamlNode, aliases: Mapping[str, object]) -> ModelSpec:
    provider, colon, name = text.partition(":")
    if colon or match(provider, PROVIDERS):
        return _spec(_PROVIDER.read(node.with_text(provider)), name.strip(), node)
    meant = nearest(text, [*aliases, "local"])
    if match(text.partition("/")[0], PROVIDERS):
        meant = text.replace("/", ":", 1)
    advice = f'write "provider:name", or one of: {", ".join([*aliases, "local"])}'
    raise node.error(f"unknown model {quote(text)}; {f'did you mean {quote(meant)}?' if meant else advice}")


def _from_mapping(fields: dict[str, Any], node: YamlNode) -> ModelSpec:
    provider, (name, place) = fields.pop("provider", None), fields.pop("name", ("", node))
    if provider:
        spec = _spec(provider, name, place)
    elif name and "base_url" in fields:
        spec = ModelSpec(None, name)
    elif ":" in name or match(name, ["local"]):
        spec = _from_name(name, place, {})
    else:
        raise node.error('a model needs a "name", and a "provider" or a "base_url"')
    if spec.provider == "local" and isinstance(small := fields.get("settings", {}).get("small"), bool):
        fields.setdefault("small", small)
    if "region" in fields and spec.provider not in ("bedrock", "vertex"):
        raise node.error('only a model on bedrock or vertex has a "region"')
    return dataclasses.replace(spec, **fields)


_PRICE = record({"input": NON_NEGATIVE, "output": NON_NEGATIVE}, required=("input", "output"))
_FIELDS: dict[str, Parser[Any]] = {
    "provider": _PROVIDER,
    "name": located(TRIMMED),
    "base_url": URL.about("Any server that speaks OpenAI Chat Completions."),
    "region": TRIMMED.about("For bedrock and vertex. Default: AWS_REGION, or GOOGLE_CLOUD_LOCATION."),
    "api_key_env": KEY_VARIABLE,
    "api_key": NO_KEY_HERE,
    "settings": mapping_of(DATA).about("Sent with each request, such as temperature."),
    "context": integer(1).about("The model's window, in tokens."),
    "price": _PRICE.then(lambda price, _: Price(**price)).about("US dollars for a million tokens."),
    "timeout": POSITIVE.about("Seconds that the server may stay silent."),
    "retries": integer(0).about("How often a failed call is made again."),
    "images": BOOLEAN.about("False for a model that takes no images, if its server does not refuse them."),
    "small": BOOLEAN.about("Whether the model gets narrow questions. True by default for plain `local`."),
}


def model_parser(
    aliases: Mapping[str, ModelSpec], fallbacks: Mapping[str, ModelSpec] | None = None
) -> Parser[ModelSpec]:
    """Return the parser of a model. Under `fallback`, names are looked up in `fallbacks` if it is given."""
    fallback = list_of(_by_name(fallbacks or aliases))
    fields = _FIELDS | {
        "fallback": fallback.about("The models to ask, in order, if it is down or out of credit.")
    }
    return short_or_long(_by_name(aliases), all_valid(record(fields)).then(_from_mapping))


def _by_name(aliases: Mapping[str, ModelSpec]) -> Parser[ModelSpec]:
    def resolve(text: str, node: YamlNode) -> ModelSpec:
        alias = match(text, aliases)
        return aliases[alias] if alias else _from_name(text, node, aliases)

    return TRIMMED.then(resolve)


def read_aliases(written: Mapping[str, YamlNode], override: YamlNode | None) -> dict[str, ModelSpec]:
    """Resolve the aliases of fleet.yaml, which may name each other. `override` replaces `default`."""
    nodes = {match(name, ["default"]) or name: node for name, node in written.items()}
    known = {"default": LOCAL} | dict.fromkeys(nodes, LOCAL)
    specs = known | _resolved(nodes, known)
    if override is None:
        return _with_fallbacks(specs)
    with contextlib.suppress(Invalid):
        specs["default"] = model_parser(specs).read(override)
    for name in nodes:
        if "default" in _chain(name, nodes, known):
            specs[name] = specs["default"]
    return _with_fallbacks(specs)


def _with_fallbacks(specs: Mapping[str, ModelSpec]) -> dict[str, ModelSpec]:
    def resolved(spec: ModelSpec) -> ModelSpec:
        return (specs[spec.name] if spec.provider == _UNRESOLVED else spec).without_fallbacks

    return {
        name: dataclasses.replace(spec, fallback=tuple(map(resolved, spec.fallback)))
        for name, spec in specs.items()
    }


def _chain(name: str, nodes: Mapping[str, YamlNode], known: Mapping[str, ModelSpec]) -> list[str]:
    """Return the alias, the alias that it names, and so on."""
    chain = [name]
    while (node := nodes.get(chain[-1])) and isinstance(node.value, str):
        if (alias := match(node.value, known)) is None or alias in chain:
            break
        chain.append(alias)
    return chain


def _resolved(nodes: Mapping[str, YamlNode], known: Mapping[str, ModelSpec]) -> dict[str, ModelSpec]:
    specs = {}
    parser = model_parser(known, {name: ModelSpec(_UNRESOLVED, name) for name in known})
    for name in nodes:
        if (last := nodes.get(_chain(name, nodes, known)[-1])) is None:
            continue
        with contextlib.suppress(Invalid):
            if isinstance(last.value, str) and match(last.value, known) and not match(last.value, ["local"]):
                raise nodes[name].error(f"the alias {quote(name)} leads in a circle; give it a model")
            specs[name] = parser.read(last)
    return specs
