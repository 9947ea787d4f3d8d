"""Two agents served by the SDK's OpenANP on a free loopback port, which it prints.

Their descriptions and interfaces are the SDK's own. It has no discovery page, so with
--list this adds one as ANP-08 gives it, with an agent on each page. With --auth it admits only signed
requests, and needs SSL_CERT_FILE to fetch the signer's document.
"""

import logging
import secrets
import socket
import sys
from typing import Annotated, Any

import uvicorn
from anp.authentication import DidWbaVerifierConfig
from anp.openanp import AgentConfig, Context, anp_agent, interface
from anp.openanp.middleware import create_auth_middleware
from fastapi import FastAPI, Query
from pydantic import BaseModel, Field

listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
origin = f"http://localhost:{port}"


def config(name: str, description: str) -> AgentConfig:
    did = f"did:wba:localhost%3A{port}:{name}"
    return AgentConfig(name=name, did=did, prefix=f"/{name}", description=description)


@anp_agent(config("hotel", "A small hotel in Hangzhou"))
class Hotel:
    @interface
    async def search_rooms(self, city: str) -> dict:
        """Finds vacant rooms."""
        return {"city": city}

    @interface(mode="link")
    async def book(self, room: str) -> dict:
        """Reserves a room for the night."""
        if room == "attic":
            raise ValueError("the attic is not let")
        return {"room": room}

    @interface
    async def greet(self, ctx: Context) -> str:
        """Says who is calling."""
        return str(ctx.did)


@anp_agent(config("linguist", "Works with text"))
class Linguist:
    @interface
    async def translate(self, text: str) -> dict:
        """Translates text into Mandarin."""
        return {"text": text}


app = FastAPI()
for agent in (Hotel(), Linguist()):
    app.include_router(agent.router())


class Stay(BaseModel):
    guest: str
    nights: int = Field(gt=0)
    note: str | None = None


@app.put("/rooms/{room}", operation_id="reserve")
def reserve(room: int, stay: Stay, extras: Annotated[list[str] | None, Query()] = None) -> Stay:
    """An ordinary route, for the OpenAPI document that FastAPI writes."""
    return Stay(guest=stay.guest, nights=stay.nights, note=f"room {room} with {extras}")


if "--auth" in sys.argv:
    # It logs a trace for each refusal.
    logging.disable()
    secret = secrets.token_hex(32)
    verifier = DidWbaVerifierConfig(jwt_private_key=secret, jwt_public_key=secret, jwt_algorithm="HS256")
    app.middleware("http")(create_auth_middleware(verifier))

if "--list" in sys.argv:

    @app.get("/.well-known/agent-descriptions")
    def collection(page: int = 0) -> dict[str, Any]:
        name = ["hotel", "linguist"][page]
        item = {"@type": "ad:AgentDescription", "name": name, "@id": f"{origin}/{name}/ad.json"}
        more = {"next": f"{origin}/.well-known/agent-descriptions?page=1"} if page == 0 else {}
        return {"@type": "CollectionPage", "items": [item], **more}


print(port, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
