"""The one place that talks to an LLM: through the openai client, to any compatible address."""

import hashlib
import json
import os
import re
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import openai
from openai.types.chat import ChatCompletionMessageParam as Message
from pydantic import BaseModel, ValidationError

from .budget import Budget

Shape = TypeVar("Shape", bound=BaseModel)

_OVERFLOW = re.compile(r"(?i)context[ _](length|size|window)|too (long|large)|too many tokens|maximum.*tokens")
_NEWER_OPTIONS = re.compile(r"response_format|json_schema|max_completion_tokens")
_MOST_OUTAGES = 3


class NoAnswer(Exception):
    """Its message says why, for a person."""


class TooLong(NoAnswer):
    pass


@dataclass(frozen=True)
class Endpoint:
    model: str
    address: str
    key: str
    key_variable: str
    """Where a user puts the key."""
    timeout: float
    retries: int
    most_output: int


def tokens_in(messages: Sequence[Message]) -> int:
    """More than any common tokenizer makes of code."""
    return len(json.dumps(messages)) // 2 + 200


class Llm:
    def __init__(self, endpoint: Endpoint, budget: Budget, cache: Path) -> None:
        self.endpoint, self.budget, self._cache = endpoint, budget, cache
        self.given_up = ""
        """Why no further call is made."""
        self._outages = 0
        self._plain = False
        self._closed: Future[Any] = Future()
        self._client = openai.OpenAI(
            base_url=endpoint.address,
            api_key=endpoint.key or "none",  # a local server needs none, but the client wants one
            timeout=openai.Timeout(None, connect=10),  # `_awaited` keeps the time, so a slow answer isn't paid twice
            max_retries=endpoint.retries,
        )

    def close(self) -> None:
        """Also ends the wait of calls under way."""
        if not self._closed.done():
            self._closed.set_result(None)
        self._client.close()

    def _awaited(self, call: Callable[[], Any]) -> Any:
        """In a thread that can be left behind: a server may hang, or trickle, and Ctrl-C must not wait for it."""
        reply: Future[Any] = Future()

        def run() -> None:
            try:
                reply.set_result(call())
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        wait([reply, self._closed], self.endpoint.timeout, FIRST_COMPLETED)
        return reply.result(timeout=0)

    def _entry(self, messages: Sequence[Message], shape: type[BaseModel]) -> Path:
        asked = json.dumps([self.endpoint.address, self.endpoint.model, messages, shape.model_json_schema()])
        return self._cache / f"{hashlib.sha256(asked.encode()).hexdigest()}.json"

    def remembered(self, messages: Sequence[Message], shape: type[Shape]) -> Shape | None:
        with suppress(OSError, ValidationError):
            return shape.model_validate_json(self._entry(messages, shape).read_bytes())
        return None

    def ask(self, messages: Sequence[Message], shape: type[Shape]) -> Shape:
        if answer := self.remembered(messages, shape):
            return answer
        content = self._paid(messages, shape)
        try:  # a server that enforces no schema lets the model think aloud, or fence its JSON
            content = content.rpartition("</think>")[2]
            answer = shape.model_validate_json(content[content.find("{") : content.rfind("}") + 1])
        except ValidationError as error:
            raise NoAnswer("its answer was malformed: not the JSON that was asked for") from error
        self._cache.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._cache, delete=False) as file:
            file.write(answer.model_dump_json().encode())
        os.replace(file.name, self._entry(messages, shape))
        return answer

    def _paid(self, messages: Sequence[Message], shape: type[BaseModel]) -> str:
        if self.given_up:
            raise NoAnswer(self.given_up)
        booked = used = (tokens_in(messages), self.endpoint.most_output)
        if not self.budget.book(*booked):
            raise NoAnswer("the budget has no room for the call. Raise `llm.budget` or `llm.budget_tokens`")
        try:
            reply = self._awaited(lambda: self._call(messages, shape))
            with suppress(KeyError, TypeError, ValueError):
                used = int(reply["usage"]["prompt_tokens"]), int(reply["usage"]["completion_tokens"])
            self._outages = 0
            return _content(reply)
        except TimeoutError as error:  # it may have been billed, so the booking stands
            raise self._outage(f"it gave no answer in {self.endpoint.timeout:g} s (`llm.timeout`)") from error
        except openai.APIConnectionError as error:
            used = (0, 0)
            raise self._outage("its server can't be reached") from error
        except openai.APIStatusError as error:
            used = (0, 0)
            raise self._refusal(error) from error
        finally:
            self.budget.settle(booked, used)

    def _call(self, messages: Sequence[Message], shape: type[BaseModel]) -> Any:
        """The reply as plain JSON, since compatible servers leave out what the client's types promise."""
        schema = shape.model_json_schema()
        schema |= {"additionalProperties": False, "required": list(schema["properties"])}
        options: dict[str, Any] = {
            "max_completion_tokens": self.endpoint.most_output,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "draft", "strict": True, "schema": schema},
            },
        }
        if plain := self._plain:
            options = {"max_tokens": self.endpoint.most_output}
        create = self._client.chat.completions.with_raw_response.create
        try:
            response = create(model=self.endpoint.model, messages=messages, **options)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            if plain or not _NEWER_OPTIONS.search(error.message) or _OVERFLOW.search(error.message):
                raise
            self._plain = True
            return self._call(messages, shape)
        try:
            return json.loads(response.content)
        except (ValueError, RecursionError):
            return None

    def _outage(self, why: str) -> NoAnswer:
        self._outages += 1
        if self._outages >= _MOST_OUTAGES:
            self.given_up = why
        return NoAnswer(why)

    def _refusal(self, error: openai.APIStatusError) -> NoAnswer:
        code, key = error.status_code, self.endpoint.key
        said = str(error.body.get("message", error.body) if isinstance(error.body, dict) else error.body or "")
        said = " ".join((said.replace(key, "…") if len(key) > 7 else said).split())[:200]
        if code in (401, 403):
            self.given_up = f"its server refused the key ({code}). Set {self.endpoint.key_variable}"
        elif code == 404:
            self.given_up = f"its server answered 404. Check the model's name and the address: {said}"
        elif code == 413 or (code != 429 and _OVERFLOW.search(error.message)):
            return TooLong("the request overflows its context. Lower `llm.max_input_chars`")
        else:
            why = f"its server answered {code}: {said}"
            return self._outage(why) if code == 429 or code >= 500 else NoAnswer(why)
        return NoAnswer(self.given_up)


def _content(reply: Any) -> str:
    try:
        choice = reply["choices"][0]
        ending, message = choice.get("finish_reason"), choice["message"]
        refusal, content = message.get("refusal"), message.get("content")
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise NoAnswer("its server's reply was malformed") from error
    if refusal or ending == "content_filter":
        raise NoAnswer("it refused")
    if ending == "length":
        raise NoAnswer("its answer was cut off. Raise `llm.max_output_tokens`")
    return content if isinstance(content, str) else ""
