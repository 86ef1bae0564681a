"""What FastAPI cannot see for itself: bodies that routes read by hand, keys and errors."""

from typing import Any

from pydantic import BaseModel, TypeAdapter

from wheresplat.localize.reply import ErrorReply
from wheresplat_service.http.middleware import PUBLIC

BINARY = {"schema": {"type": "string", "format": "binary"}}


def form_body(model: type[BaseModel], *, raw: bool = False) -> dict[str, Any]:
    """With `raw`, the body may instead be the image itself, with the fields in the query."""
    schema = _schema(model)
    content = {"multipart/form-data": {"schema": schema}}
    if not raw:
        return body(content)
    parameters = [
        {"name": name, "in": "query", "description": "As in the form.", "schema": field}
        for name, field in schema["properties"].items()
        if field.get("format") != "binary"
    ]
    return {**body({**content, "application/octet-stream": BINARY}), "parameters": parameters}


def json_body(model: type[BaseModel]) -> dict[str, Any]:
    return body({"application/json": {"schema": _schema(model)}})


def body(content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": content}}


def complete(document: dict[str, Any]) -> None:
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    components["schemas"]["Error"] = TypeAdapter(ErrorReply).json_schema()
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            responses = operation["responses"]
            responses.pop("422", None)
            responses["4XX"] = {"description": "A mistake in the request", "content": content}
            responses["5XX"] = {"description": "503: busy, see Retry-After", "content": content}
            if path not in PUBLIC:
                operation["security"] = [{"key": []}, {}]


def _schema(model: type[BaseModel]) -> dict[str, Any]:
    """Self-contained, and with an optional field simply left out rather than null."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def plain(node: Any) -> Any:
        if isinstance(node, list):
            return [plain(item) for item in node]
        if not isinstance(node, dict):
            return node
        node = {key: value for key, value in node.items() if value is not None}
        if node.get("anyOf", [])[1:] == [{"type": "null"}]:
            node = {**node.pop("anyOf")[0], **node}
        if "$ref" in node:
            node = {**definitions[node.pop("$ref").rpartition("/")[2]], **node}
        return {key: plain(value) for key, value in node.items()}

    inlined: dict[str, Any] = plain(schema)
    return inlined
