"""Small OpenAPI documents for the tests, and a way to mount one."""

import json

STRING = {"type": "string"}


def document(paths, **more):
    return {"openapi": "3.0.3", "info": {"title": "T", "version": "1"}, "paths": paths, **more}


def operation(name, *parameters, **more):
    return {"operationId": name, "parameters": list(parameters), **more}


def parameter(name, place="query", schema=None, **more):
    return {"name": name, "in": place, "schema": schema or {}, **more}


def body(schema, media_type="application/json", **more):
    return {"required": True, "content": {media_type: {"schema": schema, **more}}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def mount(home, base_url, spec, **table):
    """Configures `spec` as the plugin `api`, with every operation. None leaves a key out."""
    file = home.user / "api.json"
    file.write_text(json.dumps(spec))
    table = {"openapi": file, "base_url": base_url, "operations": ["*"], **table}
    home.configure({"plugins": {"api": {k: v for k, v in table.items() if v is not None}}})
    return home


def listed(home):
    [plugin] = json.loads(home.run("list", "--json").stdout)["plugins"]
    return plugin
