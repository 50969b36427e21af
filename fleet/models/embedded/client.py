"""The client of the embedded llama.cpp server: text, structured output and token probabilities."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import aiohttp

from fleet.models.errors import ContextOverflow
from fleet.types.errors import ModelError
from fleet.types.messages import Json, Reply, Usage

RETRY_TEMPERATURE = 0.6

# The server reads a special token such as `<|im_end|>` in any message as the end of a turn, so data could
# impersonate the model. A zero-width space is inserted to break such tokens.
_SPECIAL_TOKEN = re.compile(r"<(?=\|\w+\|>)")
_SPACER = "\N{ZERO WIDTH SPACE}"


class LlamaServer:
    """An HTTP session with a running llama.cpp server. Failures are raised as `ModelError`."""

    def __init__(self, address: str, key: str) -> None:
        self._session = aiohttp.ClientSession(
            address,
            headers={"Authorization": f"Bearer {key}"},
            timeout=aiohttp.ClientTimeout(total=None),
            connector=aiohttp.TCPConnector(force_close=True),
        )

    async def slot_action(self, action: str, filename: str) -> None:
        """Save the server's prompt state to a file in its cache folder, or restore it."""
        await self.send("POST", f"/slots/0?action={action}", {"filename": filename})

    async def send(self, method: str, path: str, body: Json | None = None) -> Json:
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
                raise ContextOverflow(
                    f"a prompt of {tokens:,} tokens does not fit the embedded model's context of "
                    f"{context:,}. Shorten the task, or name a larger model."
                )
            case error:
                raise ModelError(f"the embedded model refused a request: {error.get('message')}")

    async def aclose(self) -> None:
        await self._session.close()


@dataclass(slots=True)
class CompletionClient:
    """Makes the requests for one reply, and adds up their usage. Seed 0 is greedy; any other seed samples.

    A `chat` is the system prompt, then user and assistant turns in alternation. If it ends on an assistant's
    turn, the model continues that turn.
    """

    server: LlamaServer
    seed: int = 0
    spent: Usage = Usage(calls=1)

    async def write(self, chat: Sequence[str], limit: int, *, schema: Json | None = None) -> Reply:
        """Generate at most `limit` tokens of text, which follow `schema` if one is given."""
        options: Json = {}
        if schema:
            options["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
        choice = await self._complete(chat, limit, options)
        text = (choice["message"].get("content") or "").replace(f"<{_SPACER}|", "<|")
        return Reply(text, finish="length" if choice["finish_reason"] == "length" else "stop")

    async def weigh(self, chat: Sequence[str], choices: Sequence[str]) -> Reply:
        """Generate one token, with the probability of each of these one-token words, ignoring case."""
        choice = await self._complete(chat, 1, {"logprobs": True, "top_logprobs": 20, "temperature": 0})
        weights = dict.fromkeys(choices, 0.0)
        for first in (choice.get("logprobs") or {}).get("content", [])[:1]:
            for each in first["top_logprobs"]:
                if (word := each["token"].strip().lower()) in weights:
                    weights[word] += math.exp(each["logprob"])
        rounded = {word: float(f"{weight:.4g}") for word, weight in weights.items()}
        return Reply(choice["message"].get("content") or "", probabilities=rounded)

    async def _complete(self, chat: Sequence[str], limit: int, options: Json) -> Json:
        turns = zip(["system", *("user", "assistant") * len(chat)], chat, strict=False)
        body = {
            "messages": [{"role": role, "content": _as_text(text)} for role, text in turns],
            "max_tokens": limit,
            "temperature": RETRY_TEMPERATURE if self.seed else 0,
            "seed": self.seed,
            "cache_prompt": True,
        }
        answer = await self.server.send("POST", "/v1/chat/completions", body | options)
        self.spent += Usage(0, answer["usage"]["prompt_tokens"], answer["usage"]["completion_tokens"])
        return dict(answer["choices"][0])


def _as_text(text: str) -> str:
    return _SPECIAL_TOKEN.sub(f"<{_SPACER}", text.encode(errors="replace").decode())
