"""Lets a test call the ANP SDK: one JSON request a line in, one answer a line out.

Every key, signature, digest and verdict here is the SDK's own, so that a mistake in
anp-node cannot be repeated on this side and pass unseen.
"""

import asyncio
import base64
import hashlib
import json
import secrets
import socket
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest import mock

import aiohttp
import jcs
from anp import authentication, proof, wns
from anp.anp_crawler import ANPCrawler
from anp.openanp import RemoteAgent
from cryptography.hazmat.primitives.serialization import load_pem_private_key

Json = dict[str, Any]

KEYS: dict[str, Any] = {}
FOLDER = tempfile.TemporaryDirectory()
FILES: dict[str, tuple[str, str]] = {}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def sdk_version() -> str:
    return version("anp")


def create_identity(port: int, profile: str) -> Json:
    url = f"http://localhost:{port}"
    document, keys = authentication.create_did_wba_document(
        "localhost",
        port=port,
        path_segments=["sdk"],
        agent_description_url=f"{url}/ad.json",
        services=[{"id": "#messages", "type": "ANPMessageService", "serviceEndpoint": f"{url}/anp"}],
        did_profile=profile,
    )
    KEYS[document["id"]] = load_pem_private_key(keys["key-1"][0], None)
    files = [Path(FOLDER.name, f"{port}.{kind}") for kind in ("json", "pem")]
    files[0].write_text(json.dumps(document))
    files[1].write_bytes(keys["key-1"][0])
    FILES[document["id"]] = (str(files[0]), str(files[1]))
    return document


def discover(did: str, ad_url: str) -> Json:
    agent = asyncio.run(RemoteAgent.discover(ad_url, authentication.DIDWbaAuthHeader(*FILES[did])))
    return {"name": agent.name, "tools": [tool["function"] for tool in agent.tools]}


def call_method(did: str, ad_url: str, name: str, params: Json) -> Any:
    async def run() -> Any:
        agent = await RemoteAgent.discover(ad_url, authentication.DIDWbaAuthHeader(*FILES[did]))
        return await agent.call(name, **params)

    return asyncio.run(run())


def crawl_and_call(did: str, url: str, tool: str, arguments: Json) -> Json:
    async def run() -> Json:
        crawler = ANPCrawler(*FILES[did])
        await crawler.fetch_text(url)
        return await crawler.execute_tool_call(tool, arguments)

    return asyncio.run(run())


def legacy_header(did: str, url: str) -> Json:
    return authentication.DIDWbaAuthHeader(*FILES[did], auth_mode="legacy_didwba").get_auth_header(url)


def resolve(did: str, origin: str) -> Json:
    # Without the override the SDK speaks only HTTPS.
    return authentication.resolve_did_document_sync(did, verify_proof=True, base_url_override=origin)


def follow(did: str, documents: list[Json]) -> Json:
    # 0.9.2 has no such module.
    from anp.authentication import did_transition

    by_id = {document["id"]: document for document in documents}
    result = did_transition.resolve_current_did(did, by_id.__getitem__)
    return {"did": result.current_did, "assurance": result.assurance and result.assurance.value}


def digest(value: Any) -> str:
    # The SDK has no function for this form of digest; jcs is the canonicalizer that it signs with.
    hashed = hashlib.sha256(jcs.canonicalize(value)).digest()
    return "sha-256:" + base64.urlsafe_b64encode(hashed).decode().rstrip("=")


def sign_object(did: str, value: Json) -> Json:
    return proof.generate_object_proof(value, KEYS[did], f"{did}#key-1", issuer_did=did)


def verify_object(value: Json, document: Json) -> str:
    verdict = proof.verify_object_proof(value, issuer_did=document["id"], issuer_did_document=document)
    return verdict.issuer_did


def sign_request(method: str, meta: Json, body: Json) -> str:
    """Returns the text to send, so that escapes and numbers keep Python's spelling."""
    did = meta["sender_did"]
    # 0.9.2 makes a proof that does not hold unless it is given the nonce and the time.
    options = proof.Rfc9421OriginProofGenerationOptions(created=int(time.time()), nonce=secrets.token_hex(16))
    signed = proof.generate_rfc9421_origin_proof(method, meta, body, KEYS[did], f"{did}#key-1", options=options)
    auth = {"scheme": "anp-rfc9421-origin-proof-v1", "origin_proof": signed}
    params = {"meta": meta, "auth": auth, "body": body}
    return json.dumps({"jsonrpc": "2.0", "id": "1", "method": method, "params": params})


def verify_request(text: str, document: Json) -> str:
    request = json.loads(text)
    params = request["params"]
    proof.verify_rfc9421_origin_proof(
        params["auth"]["origin_proof"],
        request["method"],
        params["meta"],
        params["body"],
        did_document=document,
        options=proof.Rfc9421OriginProofVerificationOptions(expected_signer_did=params["meta"]["sender_did"]),
    )
    return str(request["method"])


def verify_handle(handle: str, port: int) -> Json:
    """A handle has no port, so its domain is led to a port on loopback. TLS and the SDK's checks are untouched."""

    async def locate(_connector: Any, host: str, _port: int, **_: Any) -> list[Json]:
        return [{"hostname": host, "host": "127.0.0.1", "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}]

    with mock.patch.object(aiohttp.TCPConnector, "_resolve_host", locate):
        verdict = asyncio.run(wns.verify_handle_binding(handle))
    return {"valid": verdict.is_valid, "did": verdict.did, "error": verdict.error_message}


def create_handle(label: str, domain: str, claimed: str) -> Json:
    """An identity whose document claims the label `claimed`, and what its domain serves for `label`."""
    service = {**wns.build_handle_service_entry("", claimed, domain), "id": "#handle"}
    document, _ = authentication.create_did_wba_document(domain, path_segments=["sdk"], services=[service])
    binding = wns.HandleResolutionDocument(
        handle=f"{label}.{domain}", did=document["id"], status="active", binding_generation="1"
    )
    url = wns.build_resolution_url(label, domain)
    return {"document": document, "url": url, "binding": binding.model_dump(mode="json")}


def post(url: str, text: str) -> Any:
    request = urllib.request.Request(url, text.encode(), {"content-type": "application/json"})
    with DIRECT.open(request, timeout=45) as response:
        return json.load(response)


CALLS: list[Callable[..., Any]] = [
    sdk_version,
    create_identity,
    discover,
    call_method,
    crawl_and_call,
    legacy_header,
    resolve,
    follow,
    digest,
    sign_object,
    verify_object,
    sign_request,
    verify_request,
    verify_handle,
    create_handle,
    post,
]


def main() -> None:
    calls = {call.__name__: call for call in CALLS}
    for line in sys.stdin.buffer:
        name, *arguments = json.loads(line)
        try:
            answer = {"result": calls[name](*arguments)}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
