"""Holding a request to the types in its provider's own SDK. Each function lists what does not fit."""

import collections.abc
import functools
import json
import types
import typing

import typing_extensions


def chat_completions(body):
    from openai.types.chat.completion_create_params import CompletionCreateParams

    return misfits(body, CompletionCreateParams)


def responses(body):
    from openai.types.responses.response_create_params import ResponseCreateParams

    return misfits(body, ResponseCreateParams)


def anthropic_messages(body):
    from anthropic.types.beta.message_create_params import MessageCreateParams

    return misfits(body, MessageCreateParams)


def gemini(body):
    """These are pydantic models, which refuse unknown fields."""
    from google.genai import types as google
    from pydantic import TypeAdapter, ValidationError

    shapes = {
        "contents": list[google.Content],
        "systemInstruction": google.Content,
        "tools": list[google.Tool],
        "toolConfig": google.ToolConfig,
        "generationConfig": google.GenerationConfig,
    }
    found = [f"$.{name} is unknown" for name in body.keys() - shapes.keys()]
    for name in body.keys() & shapes.keys():
        try:
            TypeAdapter(shapes[name]).validate_json(json.dumps(body[name]))
        except ValidationError as error:
            found.append(str(error))
    return found


def bedrock_converse(body):
    """Against the service model that AWS publishes in botocore."""
    from botocore.loaders import Loader
    from botocore.model import ServiceModel
    from botocore.validate import ParamValidator

    service = ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))
    shape = service.operation_model("ConverseStream").input_shape
    return ParamValidator().validate({"modelId": "in the path", **body}, shape).generate_report().splitlines()


def misfits(value, shape, path="$"):
    """Pydantic would check an `Iterable` in a `TypedDict` only lazily, and most fields here are one."""
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if origin in (typing.Union, types.UnionType):
        tries = [misfits(value, each, path) for each in arguments]
        return min(
            tries, key=lambda found: (any(each.startswith(f"{path} is") for each in found), len(found))
        )
    if origin is typing.Literal:
        return [] if value in arguments else [f"{path} is {value!r}, not one of {arguments}"]
    if typing_extensions.is_typeddict(shape):
        return _fields(value, shape, path)
    if shape in (object, typing.Any):
        return []
    if origin is dict and isinstance(value, dict):
        return [each for name in value for each in misfits(value[name], arguments[1], f"{path}.{name}")]
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence) and isinstance(value, list):
        return [
            each for at, item in enumerate(value) for each in misfits(item, arguments[0], f"{path}[{at}]")
        ]
    fits = type(value) is shape or (shape is float and type(value) is int)
    return [] if fits else [f"{path} is {value!r:.60}, not {shape}"]


def _fields(value, shape, path):
    if not isinstance(value, dict):
        return [f"{path} is not an object"]
    fields, required = _declared(shape)
    found = [f"{path}.{name} is unknown to {shape.__name__}" for name in value.keys() - fields.keys()]
    found += [f"{path}.{name} is missing" for name in required - value.keys()]
    for name in value.keys() & fields.keys():
        found += misfits(value[name], fields[name], f"{path}.{name}")
    return found


@functools.cache
def _declared(shape):
    marked = typing_extensions.get_type_hints(shape, include_extras=True)
    required = {name for name, each in marked.items() if typing.get_origin(each) is typing.Required}
    return typing_extensions.get_type_hints(shape), required
