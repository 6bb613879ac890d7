"""The JSON Schema of rule files, for editors."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from langgraph_approval.config.document import Document
from langgraph_approval.rules.words import Settings


def _docstrings(kind: type) -> Iterator[tuple[str, str]]:
    [definition] = ast.parse(inspect.getsource(kind)).body
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                yield name, inspect.cleandoc(text)


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        # Pydantic's `use_attribute_docstrings` does this on import, where reading the source costs every user.
        found = super().model_schema(schema)
        for kind in reversed(schema["cls"].__mro__):
            for name, text in _docstrings(kind) if issubclass(kind, Settings) else ():
                found.get("properties", {}).get(name, {})["description"] = text
        return found

    def encode_default(self, dft: Any) -> Any:
        return f"{dft.total_seconds() / 60:g}m" if hasattr(dft, "total_seconds") else super().encode_default(dft)


def json_schema() -> dict[str, Any]:
    schema = Document.model_json_schema(schema_generator=_ForEditors)
    schema["properties"]["$schema"] = {"type": "string"}
    schema["$defs"]["Agent"]["type"] = ["object", "null"]
    return {"$schema": _ForEditors.schema_dialect, **schema, "title": "langgraph-approval rules"}
