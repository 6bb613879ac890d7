"""The JSON Schema of rule files, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from langgraph_approval.config.document import Document


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        return f"{dft.total_seconds() / 60:g}m" if hasattr(dft, "total_seconds") else super().encode_default(dft)


def json_schema() -> dict[str, Any]:
    schema = Document.model_json_schema(schema_generator=_ForEditors)
    schema["properties"]["$schema"] = {"type": "string"}
    schema["$defs"]["Agent"]["type"] = ["object", "null"]
    return {"$schema": _ForEditors.schema_dialect, **schema, "title": "langgraph-approval rules"}
