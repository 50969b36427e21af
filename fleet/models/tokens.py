"""Token counts: those that a server reports, and estimates for when it reports none."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fleet.models.json_text import encode
from fleet.types.messages import Reply, Request, ToolResults

_CHARACTERS_PER_TOKEN = 4
_SMALLEST_WINDOW = 2048
# Tokenizers spend at least about one token on each of these.
_PIECE = re.compile(r"[^\W\d_]{1,12}|\d{1,3}")


@dataclass(frozen=True, slots=True)
class Tokens:
    """The token counts of one call, with 0 for any not reported. `input` includes both cache counts."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


def with_estimates(tokens: Tokens, request: Request, reply: Reply) -> Tokens:
    """Return the server's counts, with an estimate for each that it left out."""
    if not tokens.input:
        estimate = _estimate(*_texts(request), _tools_and_arguments(request))
        tokens = replace(tokens, input=max(estimate, tokens.cache_read + tokens.cache_write))
    if not tokens.output:
        written = [encode([call.name, call.arguments]) for call in reply.calls]
        tokens = replace(tokens, output=_estimate(reply.text, *written))
    return tokens


def abandoned_tokens(request: Request, characters: int) -> Tokens:
    """Estimate the tokens of a request that was abandoned after the model wrote `characters`."""
    sent = with_estimates(Tokens(), request, Reply()).input
    return Tokens(sent, -(-characters // _CHARACTERS_PER_TOKEN))


def prompt_tokens(request: Request) -> int:
    """Estimate a prompt's tokens. This also holds for dense text, such as columns of numbers."""
    texts = [*_texts(request), _tools_and_arguments(request)]
    return max(_estimate(*texts), sum(len(_PIECE.findall(text)) for text in texts))


def prompt_was_cut(request: Request, counted: int) -> bool:
    """Whether the server truncated the prompt: it counted fewer tokens than any tokenizer could."""
    if not counted or sum(map(len, _texts(request))) < 5 * max(counted, _SMALLEST_WINDOW):
        return False
    fewest = 0.8 * sum(len(_PIECE.findall(text)) for text in _texts(request))
    return fewest > max(counted, _SMALLEST_WINDOW)


def _estimate(*texts: str) -> int:
    return -(-sum(map(len, texts)) // _CHARACTERS_PER_TOKEN)


def _tools_and_arguments(request: Request) -> str:
    offered = [[tool.name, tool.description, tool.parameters] for tool in request.tools]
    arguments = [c.arguments for turn in request.messages if isinstance(turn, Reply) for c in turn.calls]
    return encode([offered, arguments])


def _texts(request: Request) -> Iterator[str]:
    yield request.system
    for message in request.messages:
        if isinstance(message, ToolResults):
            for result in message.results:
                yield result.content
        else:
            yield message.text
