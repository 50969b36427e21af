"""Asking a llama.cpp server for text, for text of a given shape, or for the odds of a word."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp

from fleet.contracts.errors import ModelError
from fleet.contracts.messages import Json, Usage

RETRY_TEMPERATURE = 0.6

# The server reads such marks in any message as the end of a turn, so data could speak as the model.
_TURN_MARK = re.compile(r"<(?=\|\w+\|>)")


class TooLong(ModelError):
    """The prompt does not fit the model's context."""


@dataclass(frozen=True, slots=True)
class Written:
    """`cut` is true when the text ended at the token limit."""

    text: str
    cut: bool


class Client:
    """`chat` is the system prompt, then user and assistant turns in alternation.

    If it ends on an assistant's turn, the model carries that turn on. Seed 0 takes the likeliest token each
    time; any other samples, repeatably. `spent` counts the tokens of every request since it was last reset.
    """

    def __init__(self, address: str, key: str) -> None:
        self.spent = Usage()
        self._session = aiohttp.ClientSession(
            address, headers={"Authorization": f"Bearer {key}"}, timeout=aiohttp.ClientTimeout(total=None)
        )

    async def parameters(self) -> int:
        return int((await self._send("GET", "/v1/models"))["data"][0]["meta"]["n_params"])

    async def write(
        self, chat: Sequence[str], limit: int, seed: int = 0, schema: Json | None = None, stop: str = ""
    ) -> Written:
        options: Json = {"stop": [stop]} if stop else {}
        if schema:
            options["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
        choice = await self._complete(chat, limit, seed, options)
        return Written(choice["message"].get("content") or "", choice["finish_reason"] == "length")

    async def choose(self, chat: Sequence[str], choices: Sequence[str], seed: int = 0) -> str:
        """One of `choices`, letter for letter."""
        grammar = "root ::= " + " | ".join(json.dumps(choice, ensure_ascii=False) for choice in choices)
        limit = max(len(choice.encode()) for choice in choices) + 1
        return str((await self._complete(chat, limit, seed, {"grammar": grammar}))["message"]["content"])

    async def odds(self, chat: Sequence[str], word: str = "yes", other: str = "no") -> float:
        """The probability that the answer starts with `word` and not with `other`; 0 if with neither."""
        choice = await self._complete(chat, 1, 0, {"logprobs": True, "top_logprobs": 20})
        weights = {word: 0.0, other: 0.0}
        for first in (choice.get("logprobs") or {}).get("content", [])[:1]:
            for each in first["top_logprobs"]:
                if (token := each["token"].strip().lower()) in weights:
                    weights[token] += math.exp(each["logprob"])
        return weights[word] / (sum(weights.values()) or 1)

    async def aclose(self) -> None:
        await self._session.close()

    async def _complete(self, chat: Sequence[str], limit: int, seed: int, options: Json) -> Json:
        roles = ["system", *("user", "assistant") * len(chat)]
        body = {
            "messages": [
                {"role": role, "content": _as_text(text)} for role, text in zip(roles, chat, strict=False)
            ],
            "max_tokens": limit,
            "temperature": RETRY_TEMPERATURE if seed else 0,
            "seed": seed,
            "cache_prompt": True,
        }
        answer = await self._send("POST", "/v1/chat/completions", body | options)
        self.spent += Usage(0, answer["usage"]["prompt_tokens"], answer["usage"]["completion_tokens"])
        return dict(answer["choices"][0])

    async def _send(self, method: str, path: str, body: Json | None = None) -> Json:
        try:
            async with self._session.request(method, path, json=body) as response:
                answer = dict(await response.json())
        except aiohttp.ClientError as error:
            raise ModelError(
                f"the embedded model stopped answering ({error}). Check that there is memory enough."
            ) from error
        match answer.get("error"):
            case None:
                return answer
            case {"type": "exceed_context_size_error", "n_prompt_tokens": tokens, "n_ctx": context}:
                raise TooLong(
                    f"a prompt of {tokens:,} tokens does not fit the embedded model's context of {context:,}. "
                    "Shorten the task, or name a larger model."
                )
            case error:
                raise ModelError(f"the embedded model refused a request: {error.get('message')}")


def _as_text(text: str) -> str:
    return _TURN_MARK.sub("<\N{ZERO WIDTH SPACE}", text.encode(errors="replace").decode())
