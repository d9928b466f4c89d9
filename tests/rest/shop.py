"""A FastAPI app whose own document the OpenAPI tests mount."""

from typing import Annotated

from fastapi import Cookie, Depends, FastAPI, Form, Header, HTTPException, Query, UploadFile
from fastapi.responses import Response
from fastapi.security import APIKeyHeader
from pydantic import BaseModel

app = FastAPI(title="Shop", generate_unique_id_function=lambda route: route.name)


class Item(BaseModel):
    name: str
    price: float
    note: str | None = "none given"


class Node(BaseModel):
    name: str
    children: list["Node"] = []


@app.get("/items/export")
def export():
    return "everything"


@app.get("/items/{item_id}")
def get_item(
    item_id: str,
    q: str | None = None,
    tags: Annotated[list[str] | None, Query()] = None,
    x_trace: Annotated[str | None, Header()] = None,
    session: Annotated[str | None, Cookie()] = None,
):
    if item_id == "missing":
        raise HTTPException(404, "There is no such item.")
    return {"item_id": item_id, "q": q, "tags": tags, "x-trace": x_trace, "session": session}


@app.get("/items/{item_id}/cost")
def get_cost(item_id: str):
    return {"cost": len(item_id)}


@app.put("/items/{name}")
def put_item(name: str, item: Item):
    return {"was": name, "item": item}


@app.delete("/items/{item_id}", status_code=204)
def delete_item(item_id: str):
    pass


@app.get("/files/{path:path}")
def get_file(path: str):
    return path


@app.get("/double")
def double(number: int):
    return {"doubled": 2 * number}


@app.post("/trees")
def count_nodes(node: Node) -> int:
    return 1 + sum(map(count_nodes, node.children))


@app.post("/sessions")
def sign_in(user: Annotated[str, Form()], roles: Annotated[list[str], Form()]):
    return {"user": user, "roles": roles}


@app.post("/uploads")
def upload(title: Annotated[str, Form()], files: list[UploadFile]):
    return {"title": title, "files": [[it.filename, it.file.read().hex()] for it in files]}


@app.get("/logo")
def logo():
    return Response(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", media_type="image/png")


@app.get("/whoami")
def whoami(key: Annotated[str, Depends(APIKeyHeader(name="X-Api-Key"))]):
    return {"known": key == "key-0123456789", "key": key}
