"""Objects that fill every field of a schema."""

_BY_NAME = {"canary": "10%"}


def schema_of(crd):
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


def filled(schema, name=""):
    if name in _BY_NAME or "enum" in schema:
        return _BY_NAME.get(name) or schema["enum"][0]
    if schema.get("x-kubernetes-preserve-unknown-fields"):
        return {"anything": {"at": "all"}}
    if schema.get("x-kubernetes-int-or-string"):
        return "1"
    match schema["type"]:
        case "object" if "additionalProperties" in schema:
            return {"key": filled(schema["additionalProperties"])}
        case "object":
            return {field: filled(child, field) for field, child in schema.get("properties", {}).items()}
        case "array":
            return [filled(schema["items"])]
        case "string":
            return "2026-01-01T00:00:00Z" if schema.get("format") == "date-time" else "1"
        case "boolean":
            return True
    return schema.get("minimum", schema.get("maximum", 1))


def full_object(crd):
    spec, fields = crd["spec"], schema_of(crd)["properties"]
    return {
        "apiVersion": f"{spec['group']}/{spec['versions'][0]['name']}",
        "kind": spec["names"]["kind"],
        "metadata": {"name": "full"},
        "spec": filled(fields["spec"]),
        "status": filled(fields["status"]),
    }
